"""Orders given on the status page, in Chromium: each does what it says, and the page says what is so."""

import re
from pathlib import Path

from playwright.sync_api import Page, Route, expect

from fleet import RECOVERING, STUCK, Fleet, reads
from kit.model import Call
from operator_steps import LOOP, figure, give_order, open_at, open_latest, open_tab, press, refresh, status, unlock


def test_stop_needs_a_confirmation_stays_in_sight_and_names_who_gave_it(page: Page, fleet: Fleet) -> None:
    for _ in range(20):
        fleet.replay(LOOP)
    unlock(page, fleet)
    press(page, "Emergency stop")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert fleet.ask() == 200

    press(page, "Emergency stop")
    page.get_by_label("Your name").fill("Kim")
    page.get_by_label("Reason").fill("a bad deploy")
    press(page, "Stop traffic")
    expect(page.get_by_role("button", name="Emergency stop")).to_be_focused()
    page.locator("footer").scroll_into_view_if_needed()
    expect(page.locator(".stopped")).to_be_in_viewport()
    expect(page.locator(".stopped")).to_contain_text(re.compile("All traffic.*Kim, from 127.0.0.1.*a bad deploy"))
    expect(page.locator("#mode")).to_have_text("Stopped")
    assert fleet.ask() == 503

    page.get_by_role("button", name="Resume").click()
    press(page, "Lift the stop")
    expect(page.locator(".title:visible")).to_be_focused()
    open_tab(page, "Orders")
    expect(page.locator(".orders .pill")).to_have_text(["Resumed", "Stopped"])
    assert fleet.ask() == 200


def test_resume_says_what_a_second_stop_still_holds(page: Page) -> None:
    with Fleet.start({"policies": '[{"name": "batch", "match": {"model": "batch-*"}}]'}) as fleet:
        unlock(page, fleet)
        press(page, "Emergency stop")
        page.get_by_label("Scope").select_option("batch")
        press(page, "Stop traffic")
        expect(page.locator("#mode")).to_have_text("Partly stopped")
        assert fleet.chat({"model": "batch-1", "messages": [{"role": "user", "content": "Hello."}]})[0] == 503
        assert fleet.ask() == 200

        fleet.admin("emergency-stop", {"active": True})
        refresh(page)
        for banner, text in (("All traffic", "except under the stopped policies: batch"), ("batch", "stays refused")):
            page.locator(".stopped", has_text=banner).get_by_role("button").click()
            expect(page.get_by_role("dialog")).to_contain_text(text)
            page.keyboard.press("Escape")


def test_stop_that_cannot_be_saved_says_so_until_it_is(page: Page, tmp_path: Path) -> None:
    (tmp_path / "record.draft").mkdir()
    with Fleet.start({"store.dir": str(tmp_path)}) as fleet:
        unlock(page, fleet)
        give_order(page, "Emergency stop", "Stop traffic")
        expect(page.locator("#outcome")).to_contain_text("could not be saved")
        page.reload()
        expect(page.locator("#record-down")).to_be_visible()
        (tmp_path / "record.draft").rmdir()
        expect(page.locator("#record-down")).to_be_hidden()
    with Fleet.start({"store.dir": str(tmp_path)}) as fleet:
        assert fleet.ask() == 503


def test_halt_is_released_and_marked_by_keyboard_with_fitting_buttons(page: Page, fleet: Fleet) -> None:
    fleet.by("search", "nightly").run(STUCK)
    open_latest(page, fleet)
    expect(page.locator("#actions button")).to_have_text(["Release conversation", "Halt session"])
    press(page, "Release conversation")
    expect(page.get_by_role("dialog")).to_contain_text("of session nightly, owned by search")
    press(page, "Release")
    expect(status(page)).to_have_text("Released")
    expect(page.locator("#actions button")).to_have_text(["Halt conversation", "Halt session"])
    expect(page.locator("#actions button").first).to_be_focused()

    give_order(page, "Wrong", "Mark as wrong")
    expect(page.get_by_role("button", name="Wrong", pressed=True)).to_be_focused()
    page.get_by_role("link", name="All incidents").click()
    expect(figure(page, "Wrong halts")).to_have_text("1")


def test_observed_halt_and_an_operators_real_one_are_told_apart(page: Page) -> None:
    with Fleet.start({"mode": "observe"}) as fleet:
        fleet.run(STUCK, steps=14)
        open_latest(page, fleet)
        expect(status(page)).to_have_text("Would halt")
        expect(page.locator("#incident-title .tag")).to_have_text(["repeat", "only observed"])
        expect(page.locator(".flag")).to_have_text(["Would warn", "Would redirect", "Would halt"])

        give_order(page, "Halt conversation", "Halt")
        fleet.replay([], goes_on=True)
        page.reload()
        expect(status(page)).to_have_text("Halted")
        expect(page.locator("#incident-title .name")).to_have_text("bash")
        expect(page.locator("#incident-title .tag")).to_have_text(["repeat", "by an operator"])
        expect(page.locator(".cause")).to_contain_text("has had the same result")


def test_released_run_that_is_halted_again_shows_as_halted(page: Page, fleet: Fleet) -> None:
    fleet.replay(LOOP)
    open_latest(page, fleet)
    give_order(page, "Release conversation", "Release")
    expect(status(page)).to_have_text("Released")
    fleet.replay(STUCK.loop, goes_on=True)
    refresh(page)
    expect(status(page)).to_have_text("Halted")
    expect(page.locator(".events .pill")).to_have_text(["Halted", "Released", "Halted"])
    expect(page.locator(".standing")).to_contain_text("was halted again at step 9")


def test_halt_of_a_whole_session_is_shown_and_lifted(page: Page, fleet: Fleet) -> None:
    fleet.by("search", "nightly").run(RECOVERING)
    for session in ("nightly", "not-seen-yet"):
        fleet.admin(f"conversations/{session}/halt", {})
    open_latest(page, fleet)
    expect(status(page)).to_have_text("Halted")
    expect(page.get_by_text("An operator halted its whole session.")).to_be_visible()
    give_order(page, "Release session", "Release")
    expect(status(page)).to_have_text("Recovered")

    page.get_by_role("link", name="All incidents").click()
    open_tab(page, "Orders 1 halted")
    give_order(page, "Release", "Release")
    assert fleet.admin("status")["orders"] == []


def test_old_incident_cannot_release_a_newer_one(page: Page, fleet: Fleet) -> None:
    fleet.replay(LOOP)
    open_latest(page, fleet)
    press(page, "Release conversation")
    fleet.messages.append({"role": "user", "content": "Read the sources first."})
    fleet.replay([*reads(*"abcdefghijkl"), *[Call("bash", {"command": "make test"})] * 8], goes_on=True)
    press(page, "Release")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("newer incident")
    page.keyboard.press("Escape")
    expect(page.locator("#actions button")).to_have_count(0)
    page.get_by_role("link", name="a newer incident").click()
    expect(page.locator("#actions button")).to_have_text("Release conversation")


def test_double_click_sends_one_order_and_cancel_withdraws_a_slow_one(page: Page, fleet: Fleet) -> None:
    waiting: list[Route] = []
    page.route("**/api/emergency-stop", lambda route: waiting.append(route))
    unlock(page, fleet)
    press(page, "Emergency stop")
    page.locator("#confirm-accept").dblclick()
    expect(page.locator("#confirm-accept")).to_have_text("Sending…")
    with page.expect_event("requestfailed", lambda request: request.url.endswith("emergency-stop")):
        page.locator("#confirm-cancel").click()
    expect(page.locator("#outcome")).to_contain_text("Cancelled.")
    assert len(waiting) == 1
    waiting[0].abort()


def test_lost_proxy_is_reported_and_a_stop_does_not_seem_to_work(page: Page) -> None:
    with Fleet.start() as fleet:
        unlock(page, fleet)
    expect(page.get_by_text("may be out of date")).to_be_visible()
    press(page, "Emergency stop")
    press(page, "Stop traffic")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_have_text("The proxy cannot be reached.")


def test_dialog_left_open_lifts_no_newer_stop_and_both_stops_keep_their_authors(page: Page, fleet: Fleet) -> None:
    fleet.admin("emergency-stop", {"active": True, "name": "first", "reason": "a bad deploy"})
    unlock(page, fleet)
    press(page, "Resume")
    fleet.admin("emergency-stop", {"active": True, "name": "second", "reason": "a leaked key"})
    press(page, "Lift the stop")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("a newer stop or halt stands")
    assert fleet.ask() == 503
    expect(page.locator(".stopped")).to_contain_text(re.compile("second.*a leaked key.*first.*a bad deploy"))
    page.keyboard.press("Escape")
    give_order(page, "Resume", "Lift the stop")
    assert fleet.ask() == 200


def test_dialog_left_open_lifts_no_newer_halt(page: Page, fleet: Fleet) -> None:
    fleet.replay(LOOP)
    open_latest(page, fleet)
    press(page, "Release conversation")
    fleet.admin(f"conversations/{fleet.admin('incidents')['incidents'][0]['conversation']}/halt", {})
    press(page, "Release")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("a newer stop or halt stands")
    assert len(fleet.admin("status")["orders"]) == 1


def test_second_mark_shows_beside_the_first(page: Page, fleet: Fleet) -> None:
    fleet.replay(LOOP)
    [incident] = fleet.admin("incidents")["incidents"]
    fleet.admin(f"incidents/{incident['id']}/mark", {"halt": "right", "name": "first"})
    open_latest(page, fleet)
    give_order(page, "Wrong", "Mark as wrong")
    expect(page.locator(".review p")).to_contain_text(["Marked wrong by", "Marked right by first"])


def test_orders_have_pages_follow_the_filters_and_say_whose_run_they_name(page: Page, fleet: Fleet) -> None:
    fleet.by("search", "nightly").replay(LOOP)
    fleet.admin(f"conversations/{fleet.admin('incidents')['incidents'][0]['conversation']}/halt", {})
    for number in range(51):
        fleet.admin(f"conversations/job-{number}/halt", {"owner": "ads"})
    unlock(page, fleet, "#/orders")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#orders-shown")).to_have_text("51 to 52 of 52")

    open_tab(page, "Loops")
    page.get_by_label("Owner", exact=True).select_option("search")
    expect(page.locator("#tabs a").last).to_have_attribute("href", "#/orders?owner=search")
    open_tab(page, "Orders")
    expect(page.locator("#orders li")).to_contain_text(["in session nightly of owner search"])


def test_banners_on_a_phone_hide_neither_each_other_nor_a_lost_proxy(page: Page) -> None:
    page.set_viewport_size({"width": 360, "height": 640})
    with Fleet.start({"policies": '[{"name": "batch", "match": {"model": "batch-*"}}]'}) as fleet:
        for policy in (None, "batch"):
            fleet.admin("emergency-stop", {"active": True, "policy": policy, "reason": "a long reason " * 35})
        unlock(page, fleet)
    for banner in (page.get_by_text("cannot be reached. What"), *page.locator(".stopped").all()):
        expect(banner).to_be_in_viewport(ratio=1)


def test_secret_that_can_only_read_shows_everything_and_offers_no_order(page: Page) -> None:
    with Fleet.start({"admin.read_secret": "for-teams"}) as fleet:
        fleet.by("search", "nightly").run(STUCK)
        fleet.admin("emergency-stop", {"active": True})
        [incident] = fleet.admin("incidents")["incidents"]
        open_at(page, f"{fleet.proxy.admin_url}/#/incidents/{incident['id']}", "for-teams")
        expect(status(page)).to_have_text("Halted")
        expect(page.get_by_text("Read only")).to_be_visible()
        expect(page.get_by_role("button")).to_have_text(["Lock"])
        page.goto(f"{fleet.proxy.admin_url}/#/sessions")
        expect(page.locator("#sessions")).to_contain_text("nightly")
        expect(page.get_by_role("button")).to_have_text(["Lock"])
