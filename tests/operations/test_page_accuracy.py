"""What the status page says of a run, in Chromium, is what happened to it."""

import re

from playwright.sync_api import Page, expect

from fleet import CYCLING, HEALTHY, PRICED, RECOVERING, STUCK, Agent, Fleet
from operator_steps import LOOP, figure, give_order, open_latest, refresh, status, unlock


def test_loop_that_a_budget_halts_is_one_halted_row_that_can_be_released(page: Page) -> None:
    with Fleet.start(PRICED | {"budget.steps": "7"}) as fleet:
        assert "its budget" in fleet.run(STUCK)
        unlock(page, fleet)
        expect(page.locator(".incident .pill")).to_have_text(["Halted"])
        expect(page.locator(".incident .tag")).to_have_text(["repeat", "over budget"])
        page.locator(".incident a").click()
        give_order(page, "Release conversation", "Release")
        page.get_by_role("link", name="All incidents").click()
        expect(page.locator(".tile.halt")).to_have_text(re.compile("Halted0now, 1 released"))


def test_halt_by_an_owners_budget_says_when_it_ends_and_offers_no_release(page: Page) -> None:
    with Fleet.start(PRICED | {"owner_budget.cost": "0.1", "owner_budget.period": "month"}) as fleet:
        assert "its budget" in fleet.run(HEALTHY)
        open_latest(page, fleet)
        expect(page.get_by_text("Its owner's budget is used up until")).to_be_visible()
        expect(page.get_by_role("button", name="Release")).to_have_count(0)


def test_healthy_work_past_an_observed_budget_is_no_cost_of_loops(page: Page) -> None:
    with Fleet.start(PRICED | {"mode": "observe", "budget.steps": "4"}) as fleet:
        fleet.run(HEALTHY)
        unlock(page, fleet)
        expect(figure(page, "Enforcing would save")).to_have_text("$0.24")
        expect(figure(page, "Cost of loops")).to_have_text("$0.00")


def test_page_does_not_say_observing_only_while_a_policy_enforces(page: Page) -> None:
    policies = '[{"name": "ready", "match": {"header": {"x-team": "ads"}}, "mode": "enforce"}]'
    with Fleet.start({"mode": "observe", "policies": policies}) as fleet:
        unlock(page, fleet)
        expect(page.locator("#mode")).to_have_text("Partly enforcing")


def test_sum_that_leaves_out_an_unknown_cost_says_so(page: Page) -> None:
    with Fleet.start({"prices": '{"qwen*": {"input": 1000, "output": 2000}}'}) as fleet:
        for agent in (STUCK, Agent("a-model-without-a-price", (), STUCK.loop)):
            fleet.run(agent)
        unlock(page, fleet)
        expect(figure(page, "Cost of loops")).to_have_text("$0.72 + ?")
        expect(page.locator(".owners .amount")).to_have_text("$0.72 + ?")


def test_filtered_list_drops_a_row_that_no_longer_matches(page: Page, fleet: Fleet) -> None:
    for session in ("first", "second"):
        fleet.by("search", session).replay(LOOP)
    unlock(page, fleet, "#/?status=halted&search=repeat")
    for session, left in (("first", ["second"]), ("second", [])):
        fleet.admin(f"conversations/{session}/release", {})
        refresh(page)
        expect(page.locator(".incident .who .muted")).to_have_text(left)
    expect(page.get_by_text("No incident matches")).to_be_visible()


def test_long_loop_says_which_steps_are_left_out(page: Page, fleet: Fleet) -> None:
    fleet.replay(STUCK.loop * 70)
    open_latest(page, fleet)
    expect(page.locator(".timeline .gap")).to_have_text("Steps 1 to 20 are not kept.")


def test_cycle_shows_each_of_its_calls_and_a_recovery_its_step(page: Page) -> None:
    with Fleet.start({"incidents.excerpts": "true"}) as fleet:
        fleet.run(RECOVERING)
        open_latest(page, fleet)
        expect(status(page)).to_have_text("Recovered")
        expect(page.locator(".events li").last).to_contain_text("The run made progress at step 6.")
        expect(page.locator(".verdict").last).to_have_text("Progress")

        fleet.run(CYCLING)
        page.get_by_role("link", name="All incidents").click()
        page.locator(".incident a", has_text="edit_file → run_tests").click()
        expect(page.locator("pre div")).to_contain_text(["edit_file(", "run_tests("])


def test_every_owner_is_in_the_chart(page: Page, fleet: Fleet) -> None:
    for number in range(12):
        fleet.by(f"team-{number}").replay(LOOP)
    unlock(page, fleet)
    page.locator(".owners a", has_text="team-9").click()
    expect(page.locator("#shown")).to_have_text("1 to 1 of 1")


def test_mistyped_link_says_what_is_wrong_and_leads_back(page: Page, fleet: Fleet) -> None:
    unlock(page, fleet, "#/?status=haltd")
    expect(page.locator("#refused")).to_contain_text('"haltd" is not one of open, ended')
    page.goto(f"{fleet.proxy.admin_url}/#/sesions")
    expect(page.locator("#refused")).to_contain_text("no such view")
    page.get_by_role("link", name="Show all loops").click()
    expect(page.get_by_text("No loops so far")).to_be_visible()
