"""Fixtures for the checks on what operators use. LOOPFUSE_BIN names the binary."""

from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser, Page, expect

from fleet import PRICED, Fleet
from programs import chromium

expect.set_options(timeout=20_000)


@pytest.fixture
def fleet() -> Iterator[Fleet]:
    with Fleet.start(PRICED) as started:
        yield started


@pytest.fixture(scope="session")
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
