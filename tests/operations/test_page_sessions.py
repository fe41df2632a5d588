"""Who is spending now, on the status page in Chromium."""

import re

from playwright.sync_api import Page, expect

from fleet import DONE, HEALTHY, PRICED, RECOVERING, Fleet
from operator_steps import figure, give_order, open_at, open_latest, open_tab, press, unlock
from programs import gateway, redis, wait_until


def test_healthy_session_is_shown_and_halted_apart_from_another_owners_of_its_name(page: Page, fleet: Fleet) -> None:
    fleet.by("ads", "nightly").run(HEALTHY)
    fleet.by("search", "nightly").ask()
    unlock(page, fleet)
    open_tab(page, "Sessions")
    expect(page.locator("#sessions .cost p:first-child")).to_have_text(["$0.72", "$0.12"])
    expect(figure(page, "Spending now")).to_have_text(re.compile(r"\$[1-9].*/h"))

    row = page.locator("#sessions li", has_text="ads")
    row.get_by_role("button", name="Halt").click()
    expect(page.get_by_role("dialog")).to_contain_text("Session nightly of owner ads")
    press(page, "Halt")
    expect(row.locator(".pill")).to_have_text("Halted")
    assert [fleet.by(owner, "nightly").run(HEALTHY) == DONE for owner in ("ads", "search")] == [False, True]

    give_order(page, "Release", "Release")
    assert fleet.by("ads", "nightly").run(HEALTHY) == DONE


def test_shares_of_a_sessions_and_an_owners_budget_are_shown(page: Page) -> None:
    budgets = {"session_budget": '{"cost": 1.44, "steps": 60}', "owner_budget": '{"cost": 7.2, "period": "month"}'}
    with Fleet.start(PRICED | budgets) as fleet:
        fleet.by("ads", "nightly").run(HEALTHY)
        unlock(page, fleet, "#/sessions")
        expect(page.locator("#sessions .budget")).to_have_text(["10% of 60 steps", "50% of $1.44"])
        expect(page.locator("#owner-rows .budget")).to_have_text(["10% of $7.20"])


def test_session_is_halted_from_an_incident_and_every_owners_only_by_choice(page: Page, fleet: Fleet) -> None:
    fleet.by("ads", "nightly").run(RECOVERING)
    open_latest(page, fleet)
    press(page, "Halt session")
    page.get_by_label("Scope").select_option(label="Every owner's session of this name")
    expect(page.get_by_role("dialog")).to_contain_text("Session nightly of every owner")
    press(page, "Halt")
    expect(page.locator("#actions button")).to_have_text(["Release session"])
    assert fleet.by("search", "nightly").run(HEALTHY) != DONE


def test_two_replicas_show_one_sum_and_a_halt_reaches_both(page: Page) -> None:
    with redis() as url:
        settings = PRICED | {"store.url": url}
        with Fleet.start(settings) as one, Fleet.start(settings) as other:
            for replica in (one, other):
                replica.by("ads", "nightly").run(HEALTHY)
            with gateway("/fuse", [one.proxy.admin_url, other.proxy.admin_url]) as address:
                open_at(page, f"{address}#/sessions")
                expect(page.locator("#sessions .cost p:first-child")).to_have_text(["$1.44"])
                give_order(page, "Halt", "Halt")
                page.close()
            wait_until("the halt to spread", lambda: one.admin("status")["orders"] and other.admin("status")["orders"])
            assert DONE not in (one.run(HEALTHY), other.run(HEALTHY))
