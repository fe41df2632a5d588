"""The dashboard of what loops cost each owner, and what enforcing would have saved."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from panels import FLEET, amount, board, figure, graph, ranking, rate, total

OWNERS = f'{FLEET}, owner=~"$owner"'
CHOSEN = f'{OWNERS}, mode=~"$mode"'

ALL_COST = f"loopfuse_cost_dollars_total{{{CHOSEN}}}"
LOOP_COST = f'loopfuse_cost_dollars_total{{{CHOSEN}, spent!~"healthy|unseen"}}'
AVOIDABLE = f"loopfuse_avoidable_cost_dollars_total{{{OWNERS}}}"
LOOP_TOKENS = f'loopfuse_owner_tokens_total{{{CHOSEN}, spent!~"healthy|unseen"}}'
WARNINGS = f'loopfuse_owner_detections_total{{{CHOSEN}, action="warn"}}'
HALTS = f'loopfuse_owner_detections_total{{{CHOSEN}, action="halt"}}'
BUDGET_USED = f"max by (owner) (loopfuse_owner_budget_used_ratio{{{OWNERS}}})"

DOLLARS = "currencyUSD"
OWNERS_SHOWN = 50
EVERY_REPLY = "Every reply, at its model's price."
IN_LOOPS = "Spent after a first warning, or on withheld replies. Models without a price count as free."
SAVED = "Spent in observe mode on requests that enforce mode would have answered with a halt."


def build() -> Dashboard:
    filters = {"owner": "loopfuse_owner_tokens_total", "mode": "loopfuse_owner_tokens_total"}
    about = "What loops cost each team, and what enforcing would have saved."
    dashboard = board("loopfuse-owners", "loopfuse: owners", about, filters).time("now-7d", "now").refresh("5m")
    share = f"{amount(LOOP_COST)} / ({amount(ALL_COST)} > 0)"
    for headline in (
        figure("All spend", EVERY_REPLY, amount(ALL_COST), DOLLARS),
        figure("Cost of loops", IN_LOOPS, amount(LOOP_COST), DOLLARS, "orange"),
        figure("Share of all spend", "The cost of loops over all spend.", share, "percentunit").no_value("No spend"),
        figure("Enforcing would have saved", SAVED, amount(AVOIDABLE), DOLLARS, "green"),
    ):
        dashboard.with_panel(headline.span(6))
    for title, description, query in (
        ("What loops cost each owner", IN_LOOPS, amount(LOOP_COST, "owner")),
        ("What enforcing would have saved each owner", SAVED, amount(AVOIDABLE, "owner")),
    ):
        dashboard.with_panel(ranking(title, description, "owner", query, DOLLARS, OWNERS_SHOWN).span(12).height(16))
    per_hour = {"{{owner}}": f"3600 * {rate(LOOP_COST, 'owner')}"}
    for panel in (
        ranking("Budget used", "Of `owner_budget`, in the present period.", "owner", BUDGET_USED, "percentunit"),
        graph("Cost of loops per hour", IN_LOOPS, per_hour, DOLLARS, span=16),
        ranking("Loops", "Loops that reached a warning.", "owner", total(WARNINGS, "owner")),
        ranking("Halts", "Loops that reached a halt, in the chosen modes.", "owner", total(HALTS, "owner")),
        ranking("Tokens in loops", "Input and output together.", "owner", total(LOOP_TOKENS, "owner")),
        graph("All spend per hour", EVERY_REPLY, {"{{owner}}": f"3600 * {rate(ALL_COST, 'owner')}"}, DOLLARS, span=16),
        ranking("All spend by model", EVERY_REPLY, "model", amount(ALL_COST, "model"), DOLLARS),
    ):
        dashboard.with_panel(panel)
    return dashboard
