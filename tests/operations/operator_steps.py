"""What an operator does on the status page, and what they see."""

from playwright.sync_api import Locator, Page, expect

from fleet import STUCK, Fleet
from kit.proxy import ADMIN_SECRET

# As a history, this is halted at once.
LOOP = STUCK.loop * 8


def unlock(page: Page, fleet: Fleet, address: str = "") -> None:
    open_at(page, f"{fleet.proxy.admin_url}/{address}")


def open_at(page: Page, url: str, secret: str = ADMIN_SECRET) -> None:
    page.goto(url)
    expect(page.get_by_label("Admin secret")).to_be_focused()
    page.keyboard.type(f"{secret}\n")
    expect(page.locator(".title:visible")).to_be_visible()


def open_latest(page: Page, fleet: Fleet) -> None:
    unlock(page, fleet, f"#/incidents/{fleet.admin('incidents')['incidents'][0]['id']}")


def open_tab(page: Page, name: str) -> None:
    tab = page.get_by_role("navigation", name="Views").get_by_role("link", name=name)
    tab.click()
    expect(tab).to_have_attribute("aria-current", "page")


def press(page: Page, name: str) -> None:
    """Reaches a button with the Tab key, and presses Enter."""
    scope = page.get_by_role("dialog") if page.get_by_role("dialog").is_visible() else page
    target = scope.get_by_role("button", name=name, exact=True)
    expect(target).to_be_visible()
    for _ in range(60):
        if target.evaluate("node => node === document.activeElement"):
            page.keyboard.press("Enter")
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reached {name}")


def give_order(page: Page, button: str, confirmation: str) -> None:
    press(page, button)
    press(page, confirmation)
    expect(page.get_by_role("dialog")).to_be_hidden()


def refresh(page: Page) -> None:
    """Brings the next refresh forward."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def figure(page: Page, label: str) -> Locator:
    return page.locator(".tile:visible", has=page.get_by_text(label, exact=True)).locator(".figure")


def status(page: Page) -> Locator:
    """The status in the title of an incident's view."""
    return page.locator("#incident-title .pill")
