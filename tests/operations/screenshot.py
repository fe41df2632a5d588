"""Takes docs/status-page.png from the binary at LOOPFUSE_BIN, under scripted loops."""

from fleet import CYCLING, HEALTHY, RECOVERING, STUCK, Fleet
from kit.proxy import ADMIN_SECRET
from programs import ROOT, chromium


def main() -> None:
    with Fleet.start() as fleet, chromium() as browser:
        for agent in (*[HEALTHY] * 20, RECOVERING, CYCLING, STUCK):
            fleet.run(agent)
        page = browser.new_page(viewport={"width": 1200, "height": 600}, device_scale_factor=1.5)
        page.goto(fleet.proxy.admin_url)
        page.get_by_label("Admin secret").fill(ADMIN_SECRET)
        page.keyboard.press("Enter")
        page.wait_for_selector(".incident")
        page.screenshot(path=ROOT / "docs" / "status-page.png", full_page=True)


if __name__ == "__main__":
    main()
