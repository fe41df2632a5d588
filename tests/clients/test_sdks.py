"""The official SDKs accept every reply and stream that the proxy writes or alters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import pytest

from kit.model import Reply, Request, Script
from kit.proxy import EAGER_KEEP_ALIVE, PAUSE, serve
from kit.scripts import DONE, GO_ON, HEALTHY_COMMANDS, RUNAWAY, STUCK_COMMAND, TASK, Model, shell
from kit.sdks import SDKS, Sdk, Seen, Workers
from kit.upstream import Upstream

pytestmark = pytest.mark.parametrize("sdk", SDKS, ids=str)

MARK = "[loopfuse]"
HEALTHY = [*(Seen("", [command]) for command in HEALTHY_COMMANDS), Seen(DONE)]


@dataclass(frozen=True)
class Outcome:
    seen: list[Seen]
    requests: list[Request]

    @property
    def commands(self) -> list[str]:
        return [command for reply in self.seen for command in reply.commands]


Converse = Callable[..., Outcome]


@pytest.fixture
def converse(sdk: Sdk, workers: Workers) -> Converse:
    def run(
        script: Script,
        *more_prompts: str,
        settings: Mapping[str, str] | None = None,
        force_tool: bool = False,
    ) -> Outcome:
        with Upstream(script) as upstream, serve(upstream.url, settings) as proxy:
            seen = workers.converse(sdk, proxy.url, TASK, *more_prompts, force_tool=force_tool)
            assert proxy.count("loopfuse_uninspected_total") == 0
        assert upstream.refusals == []
        return Outcome(seen, upstream.requests)

    return run


def in_order(*replies: Reply) -> Script:
    return lambda request: replies[request.number - 1]


def test_healthy_run_is_untouched(converse: Converse) -> None:
    outcome = converse(Model().healthy)

    assert outcome.seen == HEALTHY
    assert [request.notes for request in outcome.requests] == [0] * 5


def test_notice_comes_once_beside_the_call(sdk: Sdk, converse: Converse) -> None:
    outcome = converse(in_order(*[shell(STUCK_COMMAND)] * 4, shell("echo other"), Reply(DONE)))

    assert outcome.commands == [STUCK_COMMAND] * 4 + ["echo other"]
    noticed = [number for number, reply in enumerate(outcome.seen, 1) if MARK in reply.text]
    assert noticed == ([] if sdk.provider_holds_history else [4])
    assert [request.notes for request in outcome.requests] == [0, 0, 0, 1, 1, 1]
    assert outcome.seen[-1] == Seen(DONE)


def test_stuck_run_is_halted_and_a_human_releases_it(sdk: Sdk, converse: Converse) -> None:
    outcome = converse(Model().stuck, GO_ON)

    halt = outcome.seen[5]
    assert outcome.commands == [STUCK_COMMAND] * 5 + list(HEALTHY_COMMANDS)
    assert MARK in halt.text
    assert halt.status == (403 if sdk.provider_holds_history else None)
    assert outcome.seen[6:] == HEALTHY


def test_forced_tool_is_halted_with_an_error_that_is_not_retried(converse: Converse) -> None:
    outcome = converse(Model().stuck, force_tool=True)

    assert outcome.commands == [STUCK_COMMAND] * 5
    assert outcome.seen[-1].status == 403
    assert MARK in outcome.seen[-1].text
    assert len(outcome.requests) <= 8


@pytest.mark.parametrize("pause", [0, PAUSE], ids=["at-once", "after-keep-alives"])
def test_repeat_is_withheld_and_the_model_asked_again(sdk: Sdk, converse: Converse, pause: float) -> None:
    stuck = shell(STUCK_COMMAND)
    held = [replace(reply, pause=pause) for reply in (stuck, shell("echo other"))]
    script = in_order(*[stuck] * 5, *held, Reply(DONE))

    outcome = converse(script, settings=EAGER_KEEP_ALIVE if pause else None)

    assert outcome.commands == [STUCK_COMMAND] * 5 + ["echo other"]
    assert outcome.seen[-1] == Seen(DONE)
    # The rewind takes out the step with the first note, unless the provider holds it.
    notes = 2 if sdk.provider_holds_history else 1
    assert [request.notes for request in outcome.requests] == [0, 0, 0, 1, 1, notes, notes, notes]


def test_halt_after_keep_alives_ends_the_run(sdk: Sdk, converse: Converse) -> None:
    def script(request: Request) -> Reply:
        return replace(shell(STUCK_COMMAND), pause=PAUSE if request.number > 5 else 0)

    outcome = converse(script, settings=EAGER_KEEP_ALIVE)

    assert outcome.commands == [STUCK_COMMAND] * 5
    assert MARK in outcome.seen[-1].text
    assert outcome.seen[-1].is_error == sdk.provider_holds_history


def test_vacuous_answer_is_asked_again(converse: Converse) -> None:
    outcome = converse(in_order(Reply(" ...\n"), Reply(DONE)))

    assert outcome.seen == [Seen(DONE)]


def test_runaway_text_is_cut_with_a_notice(sdk: Sdk, converse: Converse) -> None:
    last = converse(in_order(shell("echo first"), Reply(RUNAWAY))).seen[-1]

    kept, mark, _ = last.text.partition(MARK)
    if not sdk.streams:
        assert last == Seen(RUNAWAY)
    elif sdk.provider_holds_history:
        assert (last.is_error, mark) == (True, MARK)
    else:
        assert (last.is_error, mark) == (False, MARK)
        assert RUNAWAY.startswith(kept.rstrip())
        assert len(kept) < 4100


def test_flood_of_calls_is_cut_between_calls(sdk: Sdk, converse: Converse) -> None:
    batch = ["echo one", "echo two"]
    flood = Reply(calls=tuple(shell(command).calls[0] for command in batch) * 20)

    outcome = converse(in_order(shell("echo first"), flood, Reply(DONE)))

    commands, last = outcome.commands[1:], outcome.seen[-1]
    if not sdk.provider_holds_history:
        assert (commands, last) == (batch * 2, Seen(DONE))
    elif sdk.streams:
        assert (commands, last.is_error, MARK in last.text) == ([], True, True)
    else:
        # The provider would refuse the next request unless it answered all of the calls.
        assert (commands, last) == (batch * 20, Seen(DONE))
