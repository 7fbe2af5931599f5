"""Renders a run as one HTML file that needs no network and runs no script."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from bcd_spark.report import charts, wording
from bcd_spark.report.sections import MAX_LISTING_ROWS, Bars, Curve, HeatMap, Listing, Note, Section

HEADLINES = 5
PHASES = ("read", "fit", "write")


def render(record: Mapping[str, Any], sections: Sequence[Section]) -> str:
    """Return the page for `record`, the content of run.json, with the job's own sections."""
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        name=wording.name, text=wording.text, amount=wording.amount, entries=wording.entries
    )
    environment.tests.update(number=wording.is_number, list=wording.is_list)
    assets = files("bcd_spark.report")
    template = environment.from_string(assets.joinpath("page.html").read_text("utf-8"))

    metrics, seconds = record.get("metrics", {}), record.get("seconds", {})
    headlines = [key for key, value in metrics.items() if wording.is_number(value)][:HEADLINES]
    warnings = [section for section in sections if isinstance(section, Note) and section.warning]
    return template.render(
        style=assets.joinpath("page.css").read_text("utf-8"),
        record=record,
        headlines={key: metrics[key] for key in headlines},
        other_metrics={key: value for key, value in metrics.items() if key not in headlines},
        warnings=warnings,
        cards=[(s, _kind(s), _chart(s)) for s in sections if s not in warnings],
        phases={phase: seconds[phase] for phase in PHASES if phase in seconds},
        total=seconds.get("total"),
        max_rows=MAX_LISTING_ROWS,
        colours=charts.COLOURS,
    )


def _kind(section: Section) -> str:
    if isinstance(section, Listing):
        return "listing"
    return "note" if isinstance(section, Note) else "chart"


def _chart(section: Section) -> charts.Chart | None:
    match section:
        case Curve():
            return charts.draw_curve(section)
        case Bars():
            return charts.draw_bars(section)
        case HeatMap():
            return charts.draw_heat_map(section)
    return None
