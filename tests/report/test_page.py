import math
from html.parser import HTMLParser

import pytest

from bcd_spark.report.charts import BOTTOM, TOP, draw_bars, draw_curve, draw_heat_map
from bcd_spark.report.page import render
from bcd_spark.report.sections import Bars, Curve, HeatMap, Listing, Note

RECORD = {
    "format": 1,
    "job": "communities",
    "version": "1.0",
    "settings": {"method": "auto", "count": None},
    "inputs": {"edges": {"read": 58595, "merged": 0, "dropped": 0}},
    "metrics": {"modularity": 0.93251, "count": 1247, "classes": ["A", "Z"]},
    "iterations": 12,
    "converged": True,
    "seconds": {"read": 1.0, "fit": 2.5, "write": 0.0, "total": 3.5},
}


class Page(HTMLParser):
    """The page as a browser would see it."""

    def __init__(self, sections, record=RECORD):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(render(record, sections))
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def one_of_each(word, size):
    words, values = [word] * size, [float(n + 1) for n in range(size)]
    return [
        Note(word, word, warning=True),
        Curve(word, word, {word: values, "other": values}, x_label=word),
        Bars(word, word, words, {word: values}),
        HeatMap(word, word, words, words, [values] * size, word, word),
        Listing(word, word, [word, word], [[word, words]] * size),
    ]


def test_every_page_shows_the_record():
    text = Page([]).text
    for expected in ("0.9325", "1,247", "58,595", "auto", "A, Z", "fit 2.50 s", "12 iterations"):
        assert expected in text


def test_the_iteration_cap_is_not_called_convergence():
    assert "Converged" in Page([]).text
    assert "Converged" not in Page([], RECORD | {"converged": False}).text


@pytest.mark.parametrize("word", ["<script>alert(1)</script>", '"><img src=x>', "{{ 6 * 7 }}"])
def test_users_text_stays_text_and_nothing_is_fetched(word):
    record = RECORD | {"settings": {word: word}, "metrics": {word: [word]}, "inputs": {word: {}}}
    page = Page(one_of_each(word, 3), record)
    assert word in page.texts
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href"}


def test_integer_ids_keep_their_digits():
    page = Page([Listing("", "", ["node", "members"], [[9007199254740993, [4294967297, "007"]]])])
    assert {"9007199254740993", "4294967297", "007"} <= set(page.texts)


def test_the_page_does_not_grow_with_the_input():
    small, large = (render(RECORD, one_of_each("id", size)) for size in (500, 5000))
    assert len(large) < 1.01 * len(small) < 600_000
    assert "The first 60 of 5,000." in large


@pytest.mark.parametrize(
    "values", [[], [0], [3.0], [2, 2], [math.nan, 1.0, math.inf], [1e-30, 1e30], [-5.0, -5.0]]
)
@pytest.mark.parametrize("log_y", [False, True])
def test_degenerate_values_are_drawn_inside_the_frame(values, log_y):
    curve = Curve("", "", {"loss": values}, log_y=log_y)
    labels = list(range(len(values)))
    sections = [curve, Bars("", "", labels, {"n": values}), HeatMap("", "", [0], labels, [values])]
    assert '"nan"' not in render(RECORD, sections)
    if chart := draw_curve(curve):
        heights = [mark.attributes["cy"] for mark in chart.marks if mark.tag == "circle"]
        assert heights
        assert all(TOP <= height <= BOTTOM for height in heights)


def test_bars_are_stacked_in_proportion():
    chart = draw_bars(Bars("", "", ["a"], {"src": [30], "dst": [10]}))
    low, high = (mark.attributes for mark in chart.marks if mark.tag == "rect")
    assert low["height"] == pytest.approx(3 * high["height"], rel=1e-3)
    assert high["y"] + high["height"] == pytest.approx(low["y"], abs=0.02)


def test_a_heat_map_puts_rows_down_and_columns_across():
    chart = draw_heat_map(HeatMap("", "", ["a", "b"], ["x", "y"], [[0, 4], [1, 0]]))
    cells = {mark.text: mark.attributes for mark in chart.marks if "opacity" in mark.attributes}
    first, second = cells["a, y: 4"], cells["b, x: 1"]
    assert (first["opacity"], second["opacity"]) == (1, 0.5)
    assert first["x"] > second["x"]
    assert first["y"] < second["y"]
