"""Fixtures for the checks on what operators use. LOOPFUSE_BIN names the binary."""

from collections.abc import Iterator

import pytest

from fleet import Fleet


@pytest.fixture
def fleet() -> Iterator[Fleet]:
    with Fleet.start() as started:
        yield started
