"""Lays out a curve, bars or a heat map as SVG elements. Colours are left to the page's styles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from bcd_spark.report.sections import MAX_BARS, MAX_HEAT_MAP_SIDE, MAX_POINTS, Bars, Curve, HeatMap
from bcd_spark.report.wording import amount, compact, text

WIDTH, HEIGHT = 520, 320
LEFT, RIGHT, TOP, BOTTOM = 66, WIDTH - 14, 12, HEIGHT - 46  # the plot's frame
COLOURS = 6
LETTER_WIDTH = 6.6
LABEL_LENGTH = 14


@dataclass(frozen=True)
class Mark:
    tag: str
    attributes: dict[str, object]
    text: str = ""  # the content of a text element, and the tooltip of any other


@dataclass
class Chart:
    width: float = WIDTH
    height: float = HEIGHT
    marks: list[Mark] = field(default_factory=list)
    legend: list[str] = field(default_factory=list)
    footnote: str = ""

    def add(self, tag: str, style: str, content: str = "", **attributes: object) -> None:
        rounded = {k: round(v, 2) if isinstance(v, float) else v for k, v in attributes.items()}
        self.marks.append(Mark(tag, {"class": style, **rounded}, content))

    def name_axes(self, x_label: str, y_label: str, x: float, y: float) -> None:
        self.add("text", "axis middle", x_label, x=x, y=self.height - 5)
        self.add("text", "axis middle", y_label, transform=f"translate(12 {y:.0f}) rotate(-90)")

    def add_grid(self, scale: "Scale", log: bool = False) -> None:
        for tick in scale.ticks:
            y = scale(tick)
            self.add("line", "grid", x1=LEFT, x2=RIGHT, y1=y, y2=y)
            self.add("text", "end", compact(10**tick if log else tick), x=LEFT - 8, y=y + 4)

    def add_categories(self, labels: Sequence[object], start: float, step: float, y: float) -> None:
        """Label slots `step` wide: level where they fit, thinned if short, and else slanted."""
        shown = [text(label, LABEL_LENGTH) for label in labels]
        width = LETTER_WIDTH * max(map(len, shown)) + 4
        slanted = width > step and width > 5 * LETTER_WIDTH
        for slot in range(0, len(shown), math.ceil((16 if slanted else width) / step)):
            x = start + (slot + 0.5) * step
            if slanted:
                turn = f"translate({x + 4:.0f} {y + 12:.0f}) rotate(-40)"
                self.add("text", "end", shown[slot], transform=turn)
            else:
                self.add("text", "middle", shown[slot], x=x, y=y + 17)
        self.height = y + 46 + (0.6 * width - 12 if slanted else 0)


class Scale:
    """Maps values to pixels, over a range widened to round ticks."""

    def __init__(self, values: Sequence[float], start: float, end: float, whole: bool) -> None:
        low, high = min(values), max(values)
        span = high - low if high - low > 1e-9 * abs(high) else abs(high) or 1
        power = 10 ** math.floor(math.log10(span / 6))
        step = next(m * power for m in (1, 2, 5, 10) if span / (m * power) <= 6.001)
        step = max(step, 1) if whole else step
        first = math.floor(low / step)
        self.ticks = [n * step for n in range(first, max(math.ceil(high / step), first + 1) + 1)]
        self._start, self._slope = start, (end - start) / (self.ticks[-1] - self.ticks[0])

    def __call__(self, value: float) -> float:
        return float(self._start + (value - self.ticks[0]) * self._slope)


def _are_whole(values: Sequence[float]) -> bool:
    return all(float(value).is_integer() for value in values)


def _points(curve: Curve, values: Sequence[float]) -> list[tuple[float, float]]:
    xs = range(1, len(values) + 1) if curve.x is None else curve.x
    points = [
        (x, math.log10(y) if curve.log_y else y)
        for x, y in zip(xs, values, strict=False)
        if math.isfinite(y) and (y > 0 or not curve.log_y)
    ]
    if len(points) <= MAX_POINTS:
        return points
    return [points[n * (len(points) - 1) // (MAX_POINTS - 1)] for n in range(MAX_POINTS)]


def draw_curve(curve: Curve) -> Chart | None:
    lines = {name: _points(curve, values) for name, values in curve.lines.items()}
    if not any(lines.values()):
        return None
    xs, ys = zip(*(point for points in lines.values() for point in points), strict=True)
    across = Scale(xs, LEFT, RIGHT, _are_whole(xs))
    up = Scale(ys, BOTTOM, TOP, curve.log_y or _are_whole(ys))
    chart = Chart(legend=list(lines))
    chart.add_grid(up, curve.log_y)
    for tick in across.ticks:
        chart.add("text", "middle", compact(tick), x=across(tick), y=BOTTOM + 17)
    for index, (name, points) in enumerate(lines.items()):
        colour = f"c{index % COLOURS}"
        path = " ".join(f"{across(x):.1f},{up(y):.1f}" for x, y in points)
        chart.add("polyline", f"line {colour}", name, points=path)
        for x, y in points if len(points) <= 40 else points[-1:]:
            tip = f"{name} at {text(x)}: {amount(10**y if curve.log_y else y)}"
            chart.add("circle", f"fill {colour}", tip, cx=across(x), cy=up(y), r=3)
    y_label = curve.y_label or (chart.legend[0] if len(lines) == 1 else "")
    chart.name_axes(curve.x_label, y_label, (LEFT + RIGHT) / 2, (TOP + BOTTOM) / 2)
    return chart


def draw_bars(bars: Bars) -> Chart | None:
    labels = bars.labels[:MAX_BARS]
    if not len(labels):
        return None
    stacks = [[_size(series[n]) for series in bars.series.values()] for n in range(len(labels))]
    totals = [0, *map(sum, stacks)]
    up, step = Scale(totals, BOTTOM, TOP, _are_whole(totals)), (RIGHT - LEFT) / len(labels)
    chart, width = Chart(legend=list(bars.series)), min(0.8 * step, 56.0)
    chart.add_grid(up)
    for slot, stack in enumerate(stacks):
        x, base = LEFT + (slot + 0.5) * step - width / 2, 0.0
        for index, (name, value) in enumerate(zip(bars.series, stack, strict=True)):
            tip, top = f"{text(labels[slot])}, {name}: {amount(value)}", up(base + value)
            style = f"fill c{index % COLOURS}"
            chart.add("rect", style, tip, x=x, y=top, width=width, height=up(base) - top)
            base += value
    chart.add_categories(labels, LEFT, step, BOTTOM)
    y_label = bars.y_label or (chart.legend[0] if len(bars.series) == 1 else "")
    chart.name_axes(bars.x_label, y_label, (LEFT + RIGHT) / 2, (TOP + BOTTOM) / 2)
    if len(bars.labels) > MAX_BARS:
        chart.footnote = f"The first {MAX_BARS} of {len(bars.labels):,}."
    return chart


def draw_heat_map(heat: HeatMap) -> Chart | None:
    rows, columns = heat.rows[:MAX_HEAT_MAP_SIDE], heat.columns[:MAX_HEAT_MAP_SIDE]
    if not len(rows) or not len(columns):
        return None
    values = [[_size(value) for value in row[: len(columns)]] for row in heat.values[: len(rows)]]
    names, largest = [text(row, LABEL_LENGTH) for row in rows], max(map(max, values))
    left = 34 + LETTER_WIDTH * max(map(len, names))
    across, down = (RIGHT - left) / len(columns), min((BOTTOM - TOP + 30) / len(rows), 64.0)
    chart = Chart()
    chart.add("rect", "blank", x=left, y=TOP, width=RIGHT - left, height=down * len(rows))
    for i, row in enumerate(values):
        y = TOP + i * down
        if i % math.ceil(13 / down) == 0:
            chart.add("text", "end", names[i], x=left - 6, y=y + down / 2 + 4)
        for j, value in enumerate(row):
            if value > 0:
                # The square root keeps faint links visible beside a heavy diagonal.
                x, shade = left + j * across, math.sqrt(value / largest)
                tip = f"{names[i]}, {text(columns[j], LABEL_LENGTH)}: {amount(value)}"
                chart.add("rect", "cell", tip, x=x, y=y, width=across, height=down, opacity=shade)
                if across > 48 and down > 20:
                    style = "middle on-dark" if shade > 0.6 else "middle on-light"
                    label = compact(float(f"{value:.3g}"))
                    chart.add("text", style, label, x=x + across / 2, y=y + down / 2 + 4)
    bottom = TOP + down * len(rows)
    chart.add_categories(columns, left, across, bottom)
    chart.name_axes(heat.column_label, heat.row_label, (left + RIGHT) / 2, (TOP + bottom) / 2)
    chart.footnote = f"Shade follows the square root of the value, from 0 to {amount(largest)}."
    if max(len(heat.rows), len(heat.columns)) > MAX_HEAT_MAP_SIDE:
        chart.footnote += f" The top left of {len(heat.rows):,} x {len(heat.columns):,}."
    return chart


def _size(value: float) -> float:
    """Return the value if it can be drawn as a length or a shade, and else 0."""
    return value if math.isfinite(value) and value > 0 else 0
