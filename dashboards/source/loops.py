"""The dashboard of loops across the fleet."""

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row

from panels import FLEET, board, figure, figures, graph, per_minute, ranking, rate, total

DETECTIONS = f'{FLEET}, mode=~"$mode", detector=~"$detector"'
ENDED = f'{FLEET}, mode=~"$mode"'
TOKENS = f'{FLEET}, api=~"$api", model=~"$model"'
REQUESTS = f'{TOKENS}, policy=~"$policy", api!="none"'

ALL_DETECTIONS = f"loopfuse_detections_total{{{DETECTIONS}}}"
ALL_ENDED = f"loopfuse_loops_ended_total{{{ENDED}}}"
ALL_TOKENS = f"loopfuse_tokens_total{{{TOKENS}}}"
LOOP_TOKENS = f'loopfuse_tokens_total{{{TOKENS}, spent!~"healthy|unseen"}}'
ALL_REQUESTS = f"loopfuse_requests_total{{{REQUESTS}}}"
LOOP_REQUESTS = f'loopfuse_requests_total{{{REQUESTS}, outcome=~"warned|redirected|halted|cut"}}'


def reached(action: str) -> str:
    return total(f'loopfuse_detections_total{{{DETECTIONS}, action="{action}"}}')


def build() -> Dashboard:
    filters = {
        "mode": "loopfuse_detections_total",
        "detector": "loopfuse_detections_total",
        "api": "loopfuse_tokens_total",
        "model": "loopfuse_tokens_total",
        "policy": "loopfuse_requests_total",
    }
    about = "Mode and detector filter the loops; API and model the requests and tokens; policy the requests."
    dashboard = board("loopfuse-loops", "loopfuse: loops", about, filters)
    add_headlines(dashboard)
    add_loops(dashboard.with_row(Row("What loops")))
    add_rescue(dashboard.with_row(Row("Does the rescue help? Set ladder.control_share to compare")))
    add_traffic(dashboard.with_row(Row("Where, and at what cost")))
    return dashboard


def add_headlines(dashboard: Dashboard) -> None:
    recovered = total(f'loopfuse_loops_ended_total{{{ENDED}, end="recovered"}}')
    for panel in (
        figure("Warned", "Loops in which the model got a note.", reached("warn"), colour="yellow"),
        figure("Redirected", "Loops in which the call was blocked.", reached("redirect"), colour="orange"),
        figure("Halted", "Loops in which the run was ended.", reached("halt"), colour="red"),
        figure(
            "Recovered",
            "Of the loops that ended, the share that ended in progress.",
            f"{recovered} / ({total(ALL_ENDED)} > 0)",
            "percentunit",
            "green",
        ).no_value("No loops"),
        figure("Tokens in loops", "Spent after a first warning, or on withheld replies.", total(LOOP_TOKENS)),
        figure(
            "Share of all tokens",
            "Tokens in loops over all tokens that providers reported.",
            f"{total(LOOP_TOKENS)} / ({total(ALL_TOKENS)} > 0)",
            "percentunit",
        ).no_value("No tokens"),
    ):
        dashboard.with_panel(panel)


def add_loops(dashboard: Dashboard) -> None:
    by_action = {"{{action}}": per_minute(ALL_DETECTIONS, "action")}
    by_end = {"{{end}}": per_minute(ALL_ENDED, "end")}
    by_tool = total(f"loopfuse_tool_detections_total{{{DETECTIONS}}}", "tool")
    reasks = {"{{reason}}": per_minute(f"loopfuse_reasks_total{{{FLEET}}}", "reason")}
    for panel in (
        graph("Detections per minute", "A loop counts once at each rung that it reaches.", by_action, "short"),
        graph("Loops ended per minute", "A loop that its client abandons never ends.", by_end, "short"),
        ranking("Detectors", "Detections by detector.", "detector", total(ALL_DETECTIONS, "detector")),
        ranking("Tools", "Detections by the tool at the centre of the loop.", "tool", by_tool),
        graph("Re-asks per minute", "Further requests that the proxy made to a model.", reasks, "short", span=8),
    ):
        dashboard.with_panel(panel)


def add_rescue(dashboard: Dashboard) -> None:
    def loops(stage: str) -> str:
        return total(f'loopfuse_rescue_loops_total{{{FLEET}, stage="{stage}"}}', "group")

    began = f"({loops('began')} > 0)"
    about = "The treated group gets notes and the rewind, and the control group only the halt."
    for title, query, unit, colour in (
        ("Loops by group", began, "short", "text"),
        ("Recovered, by group", f"{loops('recovered')} / {began}", "percentunit", "green"),
        ("Halted, by group", f"{loops('halted')} / {began}", "percentunit", "red"),
    ):
        dashboard.with_panel(figures(title, about, "group", query, unit, colour).no_value("No loops"))


def add_traffic(dashboard: Dashboard) -> None:
    affected = "Requests that were warned, redirected, halted or cut."
    share = {"{{model}}": f"{rate(LOOP_REQUESTS, 'model')} / ({rate(ALL_REQUESTS, 'model')} > 0)"}
    by_spent = {"{{spent}}": per_minute(ALL_TOKENS, "spent")}
    for panel in (
        graph("Share of requests with an intervention", affected, share, "percentunit"),
        graph("Tokens per minute", "By what they were spent on.", by_spent, "short"),
        ranking("Interventions by model", affected, "model", total(LOOP_REQUESTS, "model")),
        ranking("Interventions by policy", affected, "policy", total(LOOP_REQUESTS, "policy")),
        ranking("Tokens in loops by model", "Input and output together.", "model", total(LOOP_TOKENS, "model")),
    ):
        dashboard.with_panel(panel)
