"""Incidents from budgets, from loops across conversations and from the reviewer, on the status page in Chromium."""

from playwright.sync_api import Page, expect

from fleet import DONE, HEALTHY, PRICED, Fleet
from kit.model import Call, Reply
from kit.upstream import Upstream
from operator_steps import figure, give_order, open_latest, press, status, unlock
from programs import wait_until


def test_budget_is_not_shown_as_a_loop_and_its_session_is_released(page: Page) -> None:
    with Fleet.start(PRICED | {"session_budget.cost": "0.45"}) as fleet:
        for _ in range(2):
            assert "its budget" in fleet.by("search", "nightly").run(HEALTHY)
        unlock(page, fleet)
        expect(page.locator(".what strong")).to_have_text(["Session's budget"] * 2)
        expect(page.locator(".cost .muted")).to_have_text(["no loop"] * 2)
        expect(figure(page, "Cost of loops")).to_have_text("$0.00")
        expect(page.locator(".owners .amount")).to_have_text("$0.00")

        page.locator(".incident a").last.click()
        expect(page.locator(".cause")).to_contain_text("It has spent $0.48")
        expect(page.locator(".timeline li")).to_have_count(4)
        expect(page.locator(".in-loop, .figures")).to_have_count(0)
        press(page, "Release session")
        expect(page.get_by_role("dialog")).to_contain_text("Session nightly, owned by search,")
        press(page, "Release")
        expect(page.get_by_role("dialog")).to_be_hidden()
        page.get_by_role("link", name="All incidents").click()
        expect(page.locator(".incident .pill")).to_have_text(["Released"] * 2)
        assert fleet.ask() == 200


def test_script_that_is_turned_away_is_released_as_a_session(page: Page) -> None:
    with Fleet.start({"detectors.recurrence": '{"warn_rounds": 2, "halt_rounds": 2}'}) as fleet:
        endings = [fleet.by("search", "nightly").run(HEALTHY, task="Tidy up.") for _ in range(3)]
        assert [ending == DONE for ending in endings] == [True, False, False]
        open_latest(page, fleet)
        expect(page.locator("#incident-title strong")).to_have_text("Loop across conversations")
        expect(page.locator(".events")).to_contain_text("First request")
        give_order(page, "Release session", "Release")
        expect(page.locator("#actions button")).to_have_text(["Halt session"])
        assert fleet.run(HEALTHY, task="Tidy up.") == DONE


def test_reviewers_halt_says_who_judged_and_is_released(page: Page) -> None:
    searches = [Call("search", {"query": f"where the timeout is set {letter}"}) for letter in "abcdefgh"]
    with Upstream(lambda _: Reply('{"stuck": 0.9, "advice": "Ask."}')) as reviewer:
        settings = {"url": f"{reviewer.url}/v1", "model": "judge", "check": "false", "score": "0", "interval": "1"}
        settings["halt_score"] = "0"
        with Fleet.start({f"reviewer.{key}": value for key, value in settings.items()}) as fleet:
            # Reviews are due from the sixth step on, and each takes effect at the next. The second one halts.
            fleet.replay(searches[:6])
            wait_until("a review", lambda: fleet.proxy.count("loopfuse_reviews_total") == 1)
            fleet.replay(searches[6:7], goes_on=True)
            wait_until("another", lambda: fleet.proxy.count("loopfuse_reviews_total") == 2)
            fleet.replay(searches[7:], goes_on=True)
            open_latest(page, fleet)
            expect(page.locator("#incident-title strong")).to_have_text("Judged stuck")
            expect(page.locator(".steps")).to_contain_text("The reviewing model read")
            give_order(page, "Release conversation", "Release")
            expect(status(page)).to_have_text("Released")
            assert b"[loopfuse] Halted" not in fleet.chat({"model": HEALTHY.model, "messages": fleet.messages})[1]
