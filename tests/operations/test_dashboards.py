"""The dashboards and alerts against Grafana's SDK, and against a real Prometheus that scrapes scripted loops."""

import json
import math
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from fleet import CYCLING, HEALTHY, PRICED, RECOVERING, STUCK, Fleet
from kit.model import Json
from programs import DASHBOARDS, Prometheus, prometheus, wait_until

BOARDS: dict[str, Json] = {path.stem: json.loads(path.read_text()) for path in sorted(DASHBOARDS.glob("*.json"))}
PANELS = {
    f"{name}: {panel['title']}": panel
    for name, board in BOARDS.items()
    for panel in board["panels"]
    if "targets" in panel
}
POLICIES = [
    {"name": "trial", "match": {"header": {"x-team": "ads"}}, "mode": "observe"},
    {"name": "control", "match": {"header": {"x-team": "infra"}}, "ladder": {"control_share": 1.0}},
]


@pytest.fixture(scope="module")
def scraped(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Prometheus]:
    with (
        Fleet.start(PRICED | {"policies": json.dumps(POLICIES), "owner_budget.cost": "1000"}) as fleet,
        prometheus(fleet.proxy.admin_url.removeprefix("http://"), tmp_path_factory.mktemp("prometheus")) as server,
    ):
        server.await_scrapes(1)
        # Twice, since a rate needs two samples of each model's series.
        for _ in range(2):
            for agent in (HEALTHY, STUCK, CYCLING, RECOVERING):
                fleet.by("search").run(agent)
            fleet.by("ads").run(STUCK, steps=15)
            fleet.by("infra").run(RECOVERING)
            fleet.ask(stream=True)
            server.await_scrapes(2)
        yield server


def interpolate(query: str, board: Json, **chosen: str) -> str:
    """Fills in variables as Grafana does, with "All" for each filter that is not chosen."""
    variables = {variable["name"]: variable.get("allValue", "loopfuse") for variable in board["templating"]["list"]}
    values = variables | {"__rate_interval": "5m", "__range": "1h"} | chosen
    return re.sub(r"\$(\w+)", lambda found: values[found[1]], query)


def shown(server: Prometheus, panel: str, **chosen: str) -> list[list[float]]:
    """The values that each of a panel's queries gives."""
    board = BOARDS[panel.partition(":")[0]]
    return [server.values(interpolate(target["expr"], board, **chosen)) for target in PANELS[panel]["targets"]]


def test_json_is_what_its_source_generates(tmp_path: Path) -> None:
    subprocess.run([sys.executable, DASHBOARDS / "source" / "generate.py", tmp_path], check=True)
    assert {path.stem: json.loads(path.read_text()) for path in tmp_path.iterdir()} == BOARDS


@pytest.mark.parametrize("name", BOARDS)
def test_json_holds_nothing_that_grafanas_models_lack(name: str) -> None:
    register_default_plugins()
    assert json.loads(json.dumps(Dashboard.from_json(BOARDS[name]), cls=JSONEncoder)) == BOARDS[name]


@pytest.mark.parametrize("panel", PANELS)
def test_every_query_of_a_panel_returns_data(scraped: Prometheus, panel: str) -> None:
    for values in shown(scraped, panel):
        assert any(map(math.isfinite, values))


@pytest.mark.parametrize("panel", [panel for panel in PANELS if panel.startswith(("loops", "owners"))])
def test_loops_show_in_every_panel_about_them(scraped: Prometheus, panel: str) -> None:
    for values in shown(scraped, panel):
        assert max(values) > 0


def test_headlines_count_the_scripted_loops(scraped: Prometheus) -> None:
    titles = ("Warned", "Redirected", "Halted", "Recovered")
    assert [shown(scraped, f"loops: {title}", mode="enforce") for title in titles] == [[[8]], [[6]], [[6]], [[2 / 8]]]


def test_owners_see_what_loops_cost_them_and_what_enforcing_would_have_saved(scraped: Prometheus) -> None:
    # Each observed run got 9 replies after its first warning, of which 4 came after the halt.
    assert shown(scraped, "owners: What loops cost each owner", owner="ads") == [[pytest.approx(2 * 9 * 0.12)]]
    assert shown(scraped, "owners: What enforcing would have saved each owner") == [[pytest.approx(2 * 4 * 0.12)]]


def test_spend_is_shown_for_each_owner_and_model(scraped: Prometheus) -> None:
    assert shown(scraped, "owners: All spend by model", owner="ads") == [[pytest.approx(2 * 15 * 0.12)]]


def test_recovery_is_shown_for_the_treated_and_the_control_group(scraped: Prometheus) -> None:
    # Without a note, the agent that would listen is halted.
    titles = ("Loops by group", "Recovered, by group", "Halted, by group")
    assert [sorted(shown(scraped, f"loops: {title}")[0]) for title in titles] == [[2, 6], [0, 2 / 6], [4 / 6, 1]]


def test_filters_narrow_the_panels(scraped: Prometheus) -> None:
    assert shown(scraped, "loops: Halted", mode="observe") == [[2]]
    assert len(shown(scraped, "loops: Interventions by model")[0]) == 3
    assert len(shown(scraped, "loops: Interventions by model", model=STUCK.model)[0]) == 1


@pytest.mark.parametrize("name", BOARDS)
def test_every_filter_offers_values(scraped: Prometheus, name: str) -> None:
    for variable in BOARDS[name]["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.findall(r"label_values\((.+), (\w+)\)", interpolate(variable["query"], BOARDS[name]))[0]
            assert scraped.get(f"label/{label}/values", {"match[]": series}), variable["name"]


def test_every_series_that_an_alert_reads_exists(scraped: Prometheus) -> None:
    for series in re.findall(r"loopfuse_\w+(?:\{.*?\})?", (DASHBOARDS / "alerts.yml").read_text()):
        assert scraped.values(series), series


def test_halts_fire_their_alert(scraped: Prometheus) -> None:
    firing = 'ALERTS{alertname="LoopfuseHaltedAgents", owner="search", alertstate="firing"}'
    wait_until("the alert", lambda: scraped.values(firing))
