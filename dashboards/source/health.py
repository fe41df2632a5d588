"""The dashboard of the proxy's own health."""

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row

from panels import FLEET, board, figure, graph, per_minute, quantiles, rate, switch

BY_API = f'{FLEET}, api=~"$api"'


def of(metric: str) -> str:
    return f"{metric}{{{FLEET}}}"


def build() -> Dashboard:
    about = "The API filter applies to requests and upstream latency."
    dashboard = board("loopfuse-health", "loopfuse: proxy health", about, {"api": "loopfuse_requests_total"})
    add_headlines(dashboard)
    add_traffic(dashboard.with_row(Row("Traffic")))
    add_resources(dashboard.with_row(Row("Resources")))
    add_dependencies(dashboard.with_row(Row("Store, webhooks and checkpoints")))
    return dashboard


def add_headlines(dashboard: Dashboard) -> None:
    configs = f"count(count by (hash) ({of('loopfuse_config_info')}))"
    for panel in (
        figure("Replicas", "Processes that answered the latest scrape.", f"count({of('loopfuse_build_info')})"),
        figure("Requests", "Finished exchanges.", rate(f"loopfuse_requests_total{{{BY_API}}}"), "reqps"),
        switch(
            "Emergency stop",
            "Whether all traffic, or a policy's, is being refused.",
            f"max({of('loopfuse_emergency_stop_active')})",
            [("Off", "green"), ("Active", "red")],
        ),
        switch(
            "Store",
            "Whether every replica reaches its store.",
            f"min({of('loopfuse_store_up')})",
            [("Unreachable", "red"), ("Up", "green")],
        ),
        switch(
            "Latest reload",
            "A replica that refuses new settings keeps its earlier ones.",
            f"min({of('loopfuse_config_last_reload_successful')})",
            [("Refused", "red"), ("Loaded", "green")],
        ),
        figure("Configs in force", "More than one means that replicas differ in their settings.", configs),
    ):
        dashboard.with_panel(panel)


def add_traffic(dashboard: Dashboard) -> None:
    outcomes = {"{{outcome}}": rate(f"loopfuse_requests_total{{{BY_API}}}", "outcome")}
    uninspected = {"{{reason}}": per_minute(of("loopfuse_uninspected_total"), "reason")}
    latency = quantiles("loopfuse_upstream_latency_seconds", BY_API, "api")
    first_token = quantiles("loopfuse_first_token_seconds", BY_API, "api")
    overhead = quantiles("loopfuse_overhead_seconds", FLEET)
    for panel in (
        graph("Requests by outcome", "Finished exchanges.", outcomes, "reqps"),
        graph("Uninspected per minute", "Traffic in which a loop would not be seen.", uninspected, "short"),
        graph("Upstream latency", "Until the response headers; estimated from buckets.", latency, "s", span=8),
        graph("Time to first token", "Streamed replies only; estimated from buckets.", first_token, "s", span=8),
        graph("Proxy overhead", "Reading, judging and editing; estimated from buckets.", overhead, "s", span=8),
    ):
        dashboard.with_panel(panel)


def add_resources(dashboard: Dashboard) -> None:
    open_now = {kind: f"sum({of(f'loopfuse_open_{kind}')})" for kind in ("connections", "streams")}
    memory = {
        "{{instance}} resident": of("process_resident_memory_bytes"),
        "{{instance}} buffered bodies": of("loopfuse_buffered_bytes"),
    }
    cpu = {"{{instance}}": rate(of("process_cpu_seconds_total"), "instance")}
    files = {"{{instance}}": f"{of('process_open_fds')} / {of('process_max_fds')}"}
    hits = rate(f'loopfuse_memo_lookups_total{{{FLEET}, result="hit"}}')
    memo = {"hits": f"{hits} / ({rate(of('loopfuse_memo_lookups_total'))} > 0)"}
    for panel in (
        graph("Open connections and streams", "Clients' side only.", open_now, "short"),
        graph("Memory", "Near limits.buffered_bytes, requests are no longer kept.", memory, "bytes"),
        graph("CPU", "100% is one core.", cpu, "percentunit", span=8),
        graph("File descriptors", "The share of the limit that is in use.", files, "percentunit", span=8),
        graph("Memo hit rate", "On a miss the whole history is read again.", memo, "percentunit", span=8),
    ):
        dashboard.with_panel(panel)


def add_dependencies(dashboard: Dashboard) -> None:
    errors = {"{{instance}}": per_minute(of("loopfuse_store_errors_total"), "instance")}
    webhooks = {"{{result}}": per_minute(of("loopfuse_webhooks_total"), "result")}
    checkpoints = {"{{result}}": per_minute(of("loopfuse_checkpoints_total"), "result")}
    for panel in (
        graph("Store errors per minute", "Operations that failed or timed out.", errors, "short", span=8),
        graph("Webhooks per minute", "Dropped means that the queue was full.", webhooks, "short", span=8),
        graph("Checkpoints per minute", "Dropped means that the queue was full.", checkpoints, "short", span=8),
    ):
        dashboard.with_panel(panel)
