"""The status page of the real binary, in Chromium."""

from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser, Error, Locator, Page, expect

from fleet import CYCLING, RECOVERING, STUCK, Agent, Fleet
from kit.model import Call
from kit.proxy import ADMIN_SECRET
from programs import chromium

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """A page that fails its test on a script error or a breach of the content security policy."""
    faults: list[str] = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda line: faults.append(line.text) if "Content Security" in line.text else None)
        yield page
    assert faults == []


def unlock(page: Page, fleet: Fleet) -> None:
    page.goto(fleet.proxy.admin_url)
    expect(page.get_by_label("Admin secret")).to_be_focused()
    page.keyboard.type(f"{ADMIN_SECRET}\n")
    expect(page.get_by_role("heading", name="Totals")).to_be_visible()


def tab_to(page: Page, target: Locator) -> None:
    expect(target).to_be_visible()
    for _ in range(20):
        if target.evaluate("node => node === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab never reached {target}")


def press(page: Page, name: str) -> None:
    tab_to(page, page.get_by_role("button", name=name, exact=True))
    page.keyboard.press("Enter")


def figure(page: Page, label: str) -> Locator:
    return page.locator(".tile", has_text=label).locator(".figure")


def test_nothing_shows_without_the_secret(page: Page, fleet: Fleet) -> None:
    fleet.run(STUCK)
    page.goto(fleet.proxy.admin_url)
    for wrong in ("wrong", "not a header: 秘密"):
        page.get_by_label("Admin secret").fill(wrong)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That secret was not accepted.")
    assert STUCK.model not in page.content()


def test_secret_outlives_a_reload_but_not_the_lock(page: Page, fleet: Fleet) -> None:
    fleet.run(STUCK)
    unlock(page, fleet)
    page.reload()
    press(page, "Lock")
    assert STUCK.model not in page.content()
    page.reload()
    expect(page.get_by_label("Admin secret")).to_be_visible()


def test_a_loop_appears_without_a_reload(page: Page, fleet: Fleet) -> None:
    unlock(page, fleet)
    expect(page.get_by_text("No loops so far")).to_be_visible()
    fleet.run(STUCK)
    expect(page.locator(".incident h3 .pill")).to_have_text("Halted")
    expect(figure(page, "Halted")).to_have_text("1")
    expect(page.locator(".flag:not(:empty)")).to_have_text(["warn", "redirect"])
    expect(page.locator(".ending .caption")).to_have_text("halted")
    expect(page.get_by_text("No loops so far")).to_be_hidden()


def test_equal_steps_share_a_letter_and_a_colour(page: Page, fleet: Fleet) -> None:
    fleet.run(CYCLING)
    unlock(page, fleet)
    squares = page.locator(".timeline .square:not(.end)")
    letters = squares.all_inner_texts()
    colours = squares.evaluate_all("nodes => nodes.map(node => getComputedStyle(node).backgroundColor)")
    assert letters[:8] == ["", "", "A", "B", "A", "B", "A", "B"]
    assert len(set(zip(letters, colours, strict=True))) == len(set(colours)) == 3


def test_observed_loops_are_not_shown_as_halted(page: Page) -> None:
    with Fleet.start({"mode": "observe"}) as fleet:
        fleet.run(STUCK, steps=14)
        unlock(page, fleet)
        expect(page.get_by_text("Observing only")).to_be_visible()
        expect(page.locator(".incident h3 .pill")).to_have_text("Would halt")
        expect(figure(page, "Would halt")).to_have_text("1")
        expect(page.locator(".flag:not(:empty)")).to_have_text(["warn", "redirect", "halt"])
        expect(page.locator(".ending")).to_have_count(0)


def test_hostile_names_stay_text(page: Page, fleet: Fleet) -> None:
    model, tool = "</bdi><script>document.title=1</script>", "<img src=x onerror=document.title=1>"
    fleet.run(Agent(model, (), (Call(tool, {}),)))
    unlock(page, fleet)
    expect(page.locator(".what .name")).to_have_text([tool, tool, model])
    expect(page.locator("main img, main script")).to_have_count(0)
    expect(page).to_have_title("loopfuse")


def test_browser_itself_refuses_text_as_markup(page: Page, fleet: Fleet) -> None:
    unlock(page, fleet)
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>bold</b>'")


def test_page_asks_only_its_own_port_and_keeps_the_secret_out_of_addresses(page: Page, fleet: Fleet) -> None:
    addresses: list[str] = []
    page.on("request", lambda request: addresses.append(request.url))
    fleet.run(STUCK)
    unlock(page, fleet)
    assert f"{fleet.proxy.admin_url}/api/status" in addresses
    assert [url for url in addresses if not url.startswith(f"{fleet.proxy.admin_url}/") or ADMIN_SECRET in url] == []


def test_emergency_stop_needs_a_confirmation_and_works_by_keyboard(page: Page, fleet: Fleet) -> None:
    unlock(page, fleet)
    press(page, "Emergency stop")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert fleet.ask() == 200

    press(page, "Emergency stop")
    press(page, "Stop traffic")
    expect(page.get_by_text("All traffic is being refused.")).to_be_visible()
    assert fleet.ask() == 503

    press(page, "Resume")
    press(page, "Resume traffic")
    expect(page.get_by_text("All traffic is being refused.")).to_be_hidden()
    assert fleet.ask() == 200


def test_one_policy_can_be_stopped_alone(page: Page) -> None:
    with Fleet.start({"policies": '[{"name": "batch", "match": {"model": "batch-*"}}]'}) as fleet:
        unlock(page, fleet)
        press(page, "Emergency stop")
        page.get_by_label("Scope").select_option("batch")
        press(page, "Stop traffic")
        expect(page.get_by_text("Traffic under policy batch is being refused.")).to_be_visible()
        assert fleet.chat({"model": "batch-1", "messages": [{"role": "user", "content": "Hello."}]})[0] == 503
        assert fleet.ask() == 200


def test_halted_conversation_is_released_by_keyboard(page: Page, fleet: Fleet) -> None:
    fleet.run(STUCK)
    unlock(page, fleet)
    tab_to(page, page.get_by_text("Details"))
    page.keyboard.press("Enter")
    press(page, "Release conversation")
    press(page, "Release")
    expect(page.locator(".incident h3 .pill")).to_have_text("Released")
    assert fleet.admin("incidents")["incidents"][0]["status"] == "released"


def test_new_incident_takes_neither_the_focus_nor_open_details(page: Page, fleet: Fleet) -> None:
    fleet.run(STUCK)
    unlock(page, fleet)
    page.get_by_text("Details").press("Enter")
    fleet.run(RECOVERING)
    expect(page.locator(".incident h3 .pill")).to_have_text(["Recovered", "Halted"])
    expect(page.get_by_text("Details").last).to_be_focused()
    expect(page.get_by_role("button", name="Release conversation")).to_be_visible()


def test_filters_narrow_the_list_and_can_be_cleared(page: Page, fleet: Fleet) -> None:
    fleet.run(STUCK)
    fleet.run(RECOVERING)
    unlock(page, fleet)
    page.get_by_label("Status").select_option("recovered")
    expect(page.locator(".incident h3 .name")).to_have_text(["search"])
    page.get_by_label("Session id").fill("none & such")
    expect(page.get_by_text("No incident matches")).to_be_visible()
    press(page, "Clear filters")
    expect(page.locator(".incident")).to_have_count(2)


def test_lost_proxy_is_reported_and_a_stop_does_not_seem_to_work(page: Page) -> None:
    with Fleet.start() as fleet:
        unlock(page, fleet)
    expect(page.get_by_text("may be out of date")).to_be_visible()
    press(page, "Emergency stop")
    press(page, "Stop traffic")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_have_text("The proxy cannot be reached.")


def test_narrow_screen_needs_no_sideways_scrolling(page: Page, fleet: Fleet) -> None:
    fleet.run(Agent("m" * 200, (), (Call("t" * 200, {}),)))
    page.set_viewport_size({"width": 320, "height": 640})
    unlock(page, fleet)
    page.get_by_text("Details").click()
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_colours_follow_the_system(page: Page, fleet: Fleet) -> None:
    unlock(page, fleet)
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 248)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")
