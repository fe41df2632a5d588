"""The status page of the real binary, in Chromium: its guard, its list and its view of an incident."""

import re

import pytest
from playwright.sync_api import Error, Page, expect

from fleet import CYCLING, PRICED, RECOVERING, STUCK, Agent, Fleet
from kit.model import Call
from kit.proxy import ADMIN_SECRET
from operator_steps import LOOP, figure, give_order, open_at, open_latest, open_tab, press, refresh, status, unlock
from programs import gateway, redis, wait_until

# Of STUCK: two repeats before the warning, two warned replies and two withheld ones.
LOOP_COST = "$0.72"


def test_nothing_shows_without_the_secret(page: Page, fleet: Fleet) -> None:
    fleet.run(STUCK)
    page.goto(fleet.proxy.admin_url)
    for wrong in ("wrong", "not a header: 秘密"):
        page.get_by_label("Admin secret").fill(wrong)
        page.keyboard.press("Enter")
        expect(page.locator("#unlock-error")).to_have_text("That secret was not accepted.")
    assert STUCK.model not in page.content()


def test_secret_outlives_a_reload_and_a_failed_request_but_not_the_lock(page: Page, fleet: Fleet) -> None:
    fleet.by("search").run(STUCK)
    unlock(page, fleet)
    page.route("**/api/status", lambda route: route.abort())
    page.reload()
    expect(page.get_by_text("Trying again.")).to_be_visible()
    page.unroute("**/api/status")
    page.locator(".incident a").click()
    expect(status(page)).to_have_text("Halted")
    press(page, "Lock")
    assert not re.search(f"{STUCK.model}|>search<", page.content())
    page.reload()
    expect(page.get_by_label("Admin secret")).to_be_visible()


def test_first_loop_appears_by_itself_with_its_cost(page: Page, fleet: Fleet) -> None:
    unlock(page, fleet)
    expect(page.get_by_text("No loops so far")).to_be_visible()
    fleet.by("search").run(STUCK)
    expect(page.locator(".incident .pill")).to_have_text("Halted")
    expect(figure(page, "Halted")).to_have_text("1")
    expect(figure(page, "Cost of loops")).to_have_text(LOOP_COST)
    expect(page.locator(".owners .amount")).to_have_text(LOOP_COST)
    expect(page.locator(".bars").last.locator("li:has(.part)")).to_have_attribute(
        "title", re.compile(re.escape(LOOP_COST))
    )


def test_incident_has_an_address_and_tells_whose_what_and_why(page: Page) -> None:
    with Fleet.start(PRICED | {"incidents.excerpts": "true"}) as fleet:
        fleet.by("search", "nightly").run(STUCK)
        open_latest(page, fleet)
        expect(page.locator(".facts")).to_contain_text(re.compile("search.*nightly.*Python-urllib"))
        expect(page.locator("pre")).to_contain_text("make")
        expect(figure(page, "Cost")).to_have_text(LOOP_COST)
        expect(page.locator(".verdict")).to_have_text(["Progress"] * 4 + ["No progress"] * 4)
        expect(page.locator(".why").last).to_contain_text("The call gave the same result as before")
        expect(page.locator(".flag")).to_have_text(["Warned", "Redirected", "Halted"])
        page.goto(f"{fleet.proxy.admin_url}/#/incidents/0123456789abcdef")
        expect(page.get_by_text("there is no recent incident with this id")).to_be_visible()
        expect(status(page)).to_have_count(0)


def test_what_is_unknown_is_not_shown_as_nothing(page: Page) -> None:
    with Fleet.start() as fleet:
        fleet.run(Agent("a-model-without-a-price", (), STUCK.loop))
        unlock(page, fleet)
        expect(figure(page, "Cost of loops")).to_have_text("unknown")
        page.locator(".incident a").click()
        expect(figure(page, "Cost")).to_have_text("unknown")
        expect(page.get_by_text("incidents.excerpts = true")).to_be_visible()


def test_equal_steps_share_a_letter_and_a_colour(page: Page, fleet: Fleet) -> None:
    fleet.run(CYCLING)
    open_latest(page, fleet)
    squares = page.locator(".timeline .square")
    letters = squares.all_inner_texts()
    colours = squares.evaluate_all("nodes => nodes.map(node => getComputedStyle(node).backgroundColor)")
    assert letters[:8] == ["", "", "A", "B", "A", "B", "A", "B"]
    assert len(set(zip(letters, colours, strict=True))) == len(set(colours)) == 3


def test_long_list_has_a_total_pages_and_filters_with_addresses(page: Page, fleet: Fleet) -> None:
    fleet.by("ads").run(CYCLING)
    [cycle] = fleet.admin("incidents")["incidents"]
    for number in range(60):
        fleet.by("search", f"job-{number}").replay(LOOP)
    unlock(page, fleet)
    expect(page.locator("#shown")).to_have_text("1 to 50 of 61")
    page.get_by_role("link", name="Older").click()
    expect(page.locator("#shown")).to_have_text("51 to 61 of 61")

    assert cycle["detector"] == "cycle"
    page.get_by_label("Detector").select_option("repeat")
    expect(page.locator("#shown")).to_have_text("1 to 50 of 60")
    page.get_by_label("Detector").select_option("cycle")
    page.reload()
    expect(page.locator(".incident .detector")).to_have_text(["cycle"])
    expect(page.get_by_label("Detector")).to_have_value("cycle")

    page.get_by_label("Search").fill("none & such")
    expect(page.get_by_text("No incident matches")).to_be_visible()
    page.get_by_role("link", name="Clear filters").click()
    expect(page.locator("#shown")).to_have_text("1 to 50 of 61")


def test_refresh_moves_no_row_and_takes_no_focus(page: Page, fleet: Fleet) -> None:
    for session in ("first", "second"):
        fleet.by("search", session).replay(LOOP)
    unlock(page, fleet)
    row = page.locator(".incident a", has_text="first")
    row.focus()
    place = row.bounding_box()

    fleet.admin("conversations/first/release", {})
    fleet.by("ads", "third").replay(LOOP)
    refresh(page)
    expect(page.get_by_role("button", name="Show 1 new")).to_be_visible()
    expect(row.locator(".pill")).to_have_text("Released")
    expect(row).to_be_focused()
    assert row.bounding_box() == place
    press(page, "Show 1 new")
    expect(page.locator(".incident .who .muted")).to_have_text(["third", "first", "second"])


def test_way_back_from_an_incident_keeps_the_filter_and_the_place(page: Page, fleet: Fleet) -> None:
    fleet.by("ads").run(RECOVERING)
    fleet.by("search").run(STUCK)
    unlock(page, fleet, "#/?owner=ads")
    page.locator(".incident a").press("Enter")
    expect(status(page)).to_have_text("Recovered")
    page.get_by_role("link", name="All incidents").click()
    expect(page.locator(".incident a")).to_be_focused()


def test_page_works_under_a_prefix_before_two_replicas(page: Page) -> None:
    with redis() as url, Fleet.start(PRICED | {"store.url": url}) as one, Fleet.start({"store.url": url}) as other:
        one.by("search").run(STUCK)
        wait_until("the incident to spread", lambda: other.admin("incidents") == one.admin("incidents"))
        with gateway("/ops/fuse", [one.proxy.admin_url, other.proxy.admin_url]) as address:
            open_at(page, address)
            expect(figure(page, "Cost of loops")).to_have_text(LOOP_COST)
            page.locator(".incident a").click()
            give_order(page, "Release conversation", "Release")
            expect(status(page)).to_have_text("Released")
            assert page.url.startswith(f"{address}#/incidents/")
            page.close()
        wait_until(
            "the order to spread", lambda: len(one.admin("orders")["orders"] + other.admin("orders")["orders"]) == 2
        )


def test_hostile_names_stay_text(page: Page, fleet: Fleet) -> None:
    model, tool = "</bdi><script>document.title=1</script>", "<img src=x onerror=document.title=1>"
    fleet.by(tool, "a&b#c/d").run(Agent(model, (), (Call(tool, {}),)))
    unlock(page, fleet)
    open_tab(page, "Sessions")
    expect(page.locator("#sessions")).to_contain_text(tool)
    page.locator("#sessions").get_by_role("link").click()
    page.locator(".incident a").click()
    expect(page.locator(".facts")).to_contain_text(model)
    page.get_by_role("link", name="a&b#c/d").click()
    expect(page.locator("#shown")).to_have_text("1 to 1 of 1")
    expect(page.locator("main img, main script")).to_have_count(0)
    expect(page).to_have_title("loopfuse")
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>bold</b>'")


def test_page_asks_only_its_own_port_and_keeps_the_secret_out_of_addresses(page: Page, fleet: Fleet) -> None:
    addresses: list[str] = []
    page.on("request", lambda request: addresses.append(request.url))
    fleet.run(STUCK)
    unlock(page, fleet)
    assert f"{fleet.proxy.admin_url}/api/status" in addresses
    assert [url for url in addresses if not url.startswith(f"{fleet.proxy.admin_url}/") or ADMIN_SECRET in url] == []


def test_narrow_screen_cuts_nothing_off(page: Page) -> None:
    policy = "p" * 64
    with Fleet.start(PRICED | {"policies": f'[{{"name": "{policy}"}}]'}) as fleet:
        fleet.by("o" * 200, "s" * 200).run(Agent("m" * 200, (), (Call("t" * 200, {}),)))
        page.set_viewport_size({"width": 320, "height": 640})
        unlock(page, fleet)
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        fleet.admin("conversations/job/halt", {"reason": "r" * 500})
        for tab in ("Sessions", "Orders", "Loops"):
            open_tab(page, tab)
            assert page.evaluate("document.documentElement.scrollWidth") == 320
        page.locator(".incident a").click()
        expect(status(page)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        tops = [page.locator(panel).evaluate("node => node.offsetTop") for panel in (".whose", ".steps")]
        assert tops == sorted(tops)
        press(page, "Emergency stop")
        page.get_by_label("Scope").select_option(policy)
        assert page.get_by_role("dialog").evaluate("dialog => dialog.scrollWidth === dialog.clientWidth")


def test_colours_follow_the_system(page: Page, fleet: Fleet) -> None:
    unlock(page, fleet)
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 248)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")
