"""Fixtures for the checks on what operators use. LOOPFUSE_BIN names the binary."""

from collections.abc import Iterator

import pytest
from playwright.sync_api import BrowserContext, Page, expect

from fleet import PRICED, Fleet
from programs import chromium

expect.set_options(timeout=20_000)


@pytest.fixture
def fleet() -> Iterator[Fleet]:
    with Fleet.start(PRICED) as started:
        yield started


@pytest.fixture(scope="session")
def window() -> Iterator[BrowserContext]:
    """One window for all tests, since Chromium is slow to open one. Each proxy is an origin of its own."""
    with chromium() as browser:
        context = browser.new_context()
        context.new_page()
        yield context


@pytest.fixture
def page(window: BrowserContext) -> Iterator[Page]:
    """A page that fails its test on a script error or a breach of the content security policy."""
    faults: list[str] = []
    with window.new_page() as page:
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda line: faults.append(line.text) if "Content Security" in line.text else None)
        yield page
    assert faults == []
