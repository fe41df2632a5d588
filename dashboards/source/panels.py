"""The parts that the dashboards are made of, built with Grafana's Foundation SDK."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model

SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
FLEET = 'job=~"$job", instance=~"$instance"'

# A series keeps its colour from panel to panel.
COLOURS = {
    "green": ("ok", "healthy", "recovered"),
    "yellow": ("warn", "warned"),
    "orange": ("redirect", "redirected", "in_loop"),
    "red": ("halt", "halted"),
    "purple": ("discarded", "upstream_error"),
}

Panel = TypeVar("Panel", stat.Panel, timeseries.Panel, bargauge.Panel)


def board(uid: str, title: str, description: str, filters: Mapping[str, str]) -> dashboard.Dashboard:
    """An empty dashboard. `filters` maps each label to choose by to a metric that has it."""
    link = dashboard.DashboardLink("loopfuse").type(model.DashboardLinkType.DASHBOARDS).tags(["loopfuse"])
    empty = (
        dashboard.Dashboard(title)
        .uid(uid)
        .description(description)
        .tags(["loopfuse"])
        .time("now-6h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(link.include_vars(True).keep_time(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        # "All" stands for the listed jobs only, which keeps other programs' process metrics out.
        .with_variable(_filter("job", "loopfuse_build_info"))
        .with_variable(_filter("instance", 'loopfuse_build_info{job=~"$job"}').all_value(".*"))
    )
    for label, metric in filters.items():
        empty.with_variable(_filter(label, f"{metric}{{{FLEET}}}").all_value(".*"))
    return empty


def figure(title: str, description: str, query: str, unit: str = "short", colour: str = "text") -> stat.Panel:
    """One number."""
    panel = _panel(stat.Panel(), title, description, unit).span(4).height(4)
    return (
        panel.with_target(_query(query, "", 0).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(style.BigValueGraphMode.NONE)
        .color_scheme(_fixed(colour))
    )


def figures(title: str, description: str, label: str, query: str, unit: str, colour: str) -> stat.Panel:
    """One number for each value of `label`, side by side."""
    return (
        figure(title, description, query, unit, colour)
        .span(8)
        .display_name(f"${{__field.labels.{label}}}")
        .text_mode(style.BigValueTextMode.VALUE_AND_NAME)
    )


def switch(title: str, description: str, query: str, states: Sequence[tuple[str, str]]) -> stat.Panel:
    """A gauge of 0 or 1, shown as the word and colour that `states` has at that index."""
    words = {str(n): model.ValueMappingResult(text=text, color=colour) for n, (text, colour) in enumerate(states)}
    return figure(title, description, query).mappings([model.ValueMap(options=words)])


def graph(title: str, description: str, queries: Mapping[str, str], unit: str, span: int = 12) -> timeseries.Panel:
    """Lines over time. `queries` maps each legend to its query."""
    panel = _panel(timeseries.Panel(), title, description, unit).span(span).height(8).min(0).fill_opacity(12)
    for index, (legend, query) in enumerate(queries.items()):
        panel.with_target(_query(query, legend, index).range())
    for colour, names in COLOURS.items():
        fixed = model.DynamicConfigValue(id_val="color", value=_fixed(colour).build())
        panel.override_by_regexp(f"/^({'|'.join(names)})$/", [fixed])
    tooltip = common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI).sort(style.SortOrder.DESCENDING)
    return panel.tooltip(tooltip).legend(common.VizLegendOptions().show_legend(True))


def ranking(
    title: str, description: str, label: str, query: str, unit: str = "short", most: int = 10
) -> bargauge.Panel:
    """Bars for the `most` largest values of a query that is summed by `label`."""
    panel = _panel(bargauge.Panel(), title, description, unit).span(8).height(8).min(0)
    return (
        panel.with_target(_query(f"sort_desc(topk({most}, {query} > 0))", f"{{{{{label}}}}}", 0).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .orientation(style.VizOrientation.HORIZONTAL)
        .color_scheme(_fixed("blue"))
        # Without a display name, a lone bar has no label.
        .display_name(f"${{__field.labels.{label}}}")
        .no_value("None in this period")
    )


def rate(series: str, by: str = "") -> str:
    return _sum(f"rate({series}[$__rate_interval])", by)


def per_minute(series: str, by: str = "") -> str:
    return f"60 * {rate(series, by)}"


def total(series: str, by: str = "") -> str:
    """The count over the dashboard's period."""
    return f"round({amount(series, by)})"


def amount(series: str, by: str = "") -> str:
    """The growth over the dashboard's period. Series born within it count whole: `increase` misses their start."""
    return _sum(f"({series} unless {series} offset $__range) or increase({series}[$__range])", by)


def quantiles(histogram: str, selector: str, by: str = "") -> dict[str, str]:
    buckets = rate(f"{histogram}_bucket{{{selector}}}", f"le, {by}" if by else "le")
    prefix = f"{{{{{by}}}}} " if by else ""
    return {f"{prefix}p{percent}": f"histogram_quantile(0.{percent}, {buckets})" for percent in (50, 99)}


def _sum(query: str, by: str) -> str:
    return f"sum by ({by}) ({query})" if by else f"sum({query})"


def _panel(panel: Panel, title: str, description: str, unit: str) -> Panel:
    return panel.title(title).description(description).datasource(SOURCE).unit(unit)


def _query(query: str, legend: str, index: int) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).ref_id(chr(ord("A") + index)).expr(query).legend_format(legend)


def _fixed(colour: str) -> dashboard.FieldColor:
    return dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color(colour)


def _filter(label: str, series: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .datasource(SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .current(model.VariableOption(text="All", value="$__all"))
    )
