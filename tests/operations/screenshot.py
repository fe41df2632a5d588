"""Takes the screenshots in docs/ from the binary at LOOPFUSE_BIN, with a week of scripted loops. It needs pngquant."""

import json
import math
import random
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from playwright.sync_api import Page

from fleet import CYCLING, PRICED, RECOVERING, STUCK, Fleet
from kit.model import Json
from operator_steps import unlock
from programs import ROOT, chromium, find, redis

INCIDENTS = 2000
OWNERS = ["search", "payments", "research", "infra", "mobile", "support", *(f"team-{n}" for n in range(7, 41))]
JOBS = ["nightly", "review", "triage", "migrate", "fix-ci"]
SETTINGS = PRICED | {
    "incidents.excerpts": "true",
    "policies": '[{"name": "trial", "match": {"header": {"x-team": "research"}}, "mode": "observe"}]',
}


def real_incidents() -> list[Json]:
    with Fleet.start(SETTINGS) as fleet:
        for agent in (STUCK, CYCLING, RECOVERING, RECOVERING, RECOVERING):
            fleet.by("search").run(agent)
        fleet.by("research").run(STUCK, steps=20)
        return list(fleet.admin("incidents")["incidents"])


def copy_of(incident: Json, dice: random.Random) -> Json:
    """The same loop with other names, at a time in the last week that is likelier by day, and of another size."""
    hours = dice.choices(range(7 * 24), [1.3 + math.cos(hour * math.tau / 24) for hour in range(7 * 24)])[0]
    began, seconds = datetime.now(UTC) - timedelta(hours=hours + dice.uniform(0.05, 1)), dice.uniform(20, 170)
    start, end = (f"{at:%Y-%m-%dT%H:%M:%S}Z" for at in (began, began + timedelta(seconds=seconds)))
    size = dice.lognormvariate(0, 0.6)
    avoidable = incident["avoidable_cost"] and incident["avoidable_cost"] * size
    spend = {
        "tokens": round(incident["tokens"] * size * 300),
        "cost": incident["cost"] * size,
        "avoidable_cost": avoidable,
    }
    names = {
        "id": dice.randbytes(8).hex(),
        "conversation": dice.randbytes(8).hex(),
        "trace_id": dice.randbytes(16).hex(),
        "session": f"{dice.choice(JOBS)}-{dice.randrange(1000)}",
        "owner": dice.choices(OWNERS, [1 / rank for rank in range(1, len(OWNERS) + 1)])[0],
    }
    times = {"started_at": start, "updated_at": end, "duration_seconds": seconds}
    events = [event | {"at": end if event["action"] == "halt" else start} for event in incident["events"]]
    return incident | names | times | spend | {"events": events, "shares": {"0": spend}}


@contextmanager
def busy_fleet() -> Iterator[Fleet]:
    """A replica that has read the incidents from Redis, as if others had put them there."""
    dice, real = random.Random(1), real_incidents()
    incidents = [copy_of(dice.choice(real), dice) for _ in range(INCIDENTS)]
    commands = "".join(
        f"SET loopfuse:v2:incident:{one['id']} {json.dumps(json.dumps(one))}\n"
        f"ZADD loopfuse:v2:index:incident {time.time_ns() // 1000} {one['id']}\n"
        for one in incidents
    )
    with redis() as url:
        subprocess.run([find("redis-cli"), "-u", url, "--pipe"], input=commands, text=True, check=True)
        with Fleet.start(SETTINGS | {"store.url": url}) as fleet:
            for number, halted in enumerate(fleet.admin("incidents?status=halted&limit=24")["incidents"]):
                fleet.admin(f"incidents/{halted['id']}/mark", {"halt": "wrong" if number == 20 else "right"})
            yield fleet


def save(page: Page, name: str) -> None:
    """Saves a screenshot with a palette, which makes it a third of the size."""
    small = subprocess.run([find("pngquant"), "--nofs", "-"], input=page.screenshot(), capture_output=True, check=True)
    (ROOT / "docs" / name).write_bytes(small.stdout)


def main() -> None:
    with busy_fleet() as fleet, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 1000})
        unlock(page, fleet, "#/?since=7d")
        save(page, "status-page.png")
        halted = fleet.admin("incidents?status=halted&mode=enforce&detector=repeat")["incidents"][0]
        page.goto(f"{fleet.proxy.admin_url}/#/incidents/{halted['id']}")
        page.wait_for_selector(".timeline")
        save(page, "status-page-incident.png")


if __name__ == "__main__":
    main()
