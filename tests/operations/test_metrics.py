"""The metrics as the real binary serves them, and the alert rules."""

import re

import pytest
import yaml

from fleet import HEALTHY, PRICED, RECOVERING, STUCK, Agent, Fleet
from kit.model import OUTPUT_TOKENS, Call
from programs import DASHBOARDS, ROOT, promtool


def test_metrics_pass_promtool_at_start_and_with_hostile_names(fleet: Fleet) -> None:
    promtool("check", "metrics", text=fleet.proxy.metrics())
    fleet.run(Agent('a"} 1\\', (), (Call('b"}\nloopfuse_forged_total 1', {}),)))
    promtool("check", "metrics", text=fleet.proxy.metrics())
    assert "loopfuse_forged_total" not in fleet.proxy.metrics()


@pytest.mark.parametrize("settings", [{}, {"budget.steps": "2"}], ids=["detector", "budget"])
def test_first_halt_is_counted_in_series_that_were_there_at_zero(settings: dict[str, str]) -> None:
    series = re.compile(r"^loopfuse_(?:detections|loops_ended)_total\{.*\}", re.MULTILINE)
    with Fleet.start(settings) as fleet:
        before = series.findall(fleet.proxy.metrics())
        fleet.run(STUCK)
        assert fleet.proxy.count("loopfuse_detections_total", action="halt") == 1
        assert series.findall(fleet.proxy.metrics()) == before


def test_each_loop_counts_once_per_rung_and_once_at_its_end(fleet: Fleet) -> None:
    for agent in (HEALTHY, STUCK, RECOVERING):
        fleet.run(agent)
    count = fleet.proxy.count
    assert [count("loopfuse_detections_total", action=action) for action in ("warn", "redirect", "halt")] == [2, 1, 1]
    assert [count("loopfuse_loops_ended_total", end=end) for end in ("recovered", "halted")] == [1, 1]
    assert count("loopfuse_tool_detections_total", tool="bash") == 3


def test_tokens_of_withheld_replies_are_counted_apart(fleet: Fleet) -> None:
    fleet.run(STUCK)
    withheld = fleet.proxy.count("loopfuse_reasks_total", reason="redirect") + 1
    assert fleet.proxy.count("loopfuse_tokens_total", spent="discarded", direction="output") == withheld * OUTPUT_TOKENS


def test_manual_lists_exactly_the_metrics_that_are_served() -> None:
    with Fleet.start(PRICED | {"owner_budget.cost": "100"}) as fleet:
        fleet.run(STUCK)
        served = re.findall(r"^# TYPE (loopfuse_\w+)", fleet.proxy.metrics(), re.MULTILINE)
    listed = re.findall(r"^\| `(loopfuse_\w+)`", (ROOT / "docs" / "metrics.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(served)


def test_alert_rules_pass_their_cases() -> None:
    promtool("test", "rules", DASHBOARDS / "alerts.test.yml")


def test_every_alert_has_a_case_in_which_it_fires() -> None:
    groups = yaml.safe_load((DASHBOARDS / "alerts.yml").read_text())["groups"]
    tests = yaml.safe_load((DASHBOARDS / "alerts.test.yml").read_text())["tests"]
    firing = {case["alertname"] for test in tests for case in test["alert_rule_test"] if case["exp_alerts"]}
    assert firing == {rule["alert"] for group in groups for rule in group["rules"]}
