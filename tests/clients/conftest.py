"""Fixtures for the client suites."""

import socket
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from kit.sandbox import Sandbox
from kit.sdks import Workers


@pytest.fixture(scope="session", autouse=True)
def _offline() -> None:
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    if routes:
        interfaces = ", ".join(name for _, name in socket.if_nameindex())
        pytest.exit(f"real clients must run offline (found {interfaces}): use tests/clients/run")


@pytest.fixture
def sandbox(tmp_path: Path) -> Sandbox:
    return Sandbox(tmp_path)


@pytest.fixture(scope="session")
def workers(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Workers]:
    with closing(Workers(Sandbox(tmp_path_factory.mktemp("sdks")))) as started:
        yield started
