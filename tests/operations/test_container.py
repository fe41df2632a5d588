"""What can be checked of the image and the Compose file without a container engine."""

import re
import subprocess

import yaml

from kit.proxy import binary
from programs import COMPOSE, ROOT

DOCKERFILE = (ROOT / "Dockerfile").read_text()
SERVICES = yaml.safe_load((COMPOSE / "compose.yml").read_text())["services"]


def test_every_variable_of_the_image_and_the_service_is_a_setting() -> None:
    variables = dict(re.findall(r"^ENV (\w+)=(\S+)$", DOCKERFILE, re.MULTILINE)) | SERVICES["loopfuse"]["environment"]
    chosen = {
        "LOOPFUSE_ADMIN__SECRET": "a-secret",
        "LOOPFUSE_UPSTREAM": "http://127.0.0.1:1",
        "LOOPFUSE_MODE": "observe",
    }

    def show(env: dict[str, str]) -> str:
        return subprocess.run([binary(), "config", "show"], env=env, capture_output=True, text=True, check=True).stdout

    defaults = show({})
    for name, value in (variables | chosen).items():
        assert show({name: value}) != defaults, name


def test_every_mounted_file_exists() -> None:
    sources = [volume.partition(":")[0] for service in SERVICES.values() for volume in service["volumes"]]
    assert [source for source in sources if source.startswith(".") and not (COMPOSE / source).exists()] == []


def test_dockerignore_admits_exactly_what_the_build_copies() -> None:
    copies = re.findall(r"^COPY (?!--from)(.+) \S+$", DOCKERFILE, re.MULTILINE)
    admitted = re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert sorted(" ".join(copies).split()) == sorted(admitted)
