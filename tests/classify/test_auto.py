import numpy as np
import pyarrow as pa
import pytest

import bcd_spark as bcd
from bcd_spark.classify import problem
from bcd_spark.generate.labelled import labelled
from bcd_spark.generate.settings import LabelledSettings
from tests.classify.graphs import labels_of, planted, table


def test_with_too_few_labels_it_is_relational():
    found = bcd.classify(table("src dst", (0, 1), (1, 2)), labels_of({0: "A", 2: "Z"}))
    assert found.settings["method"] == found.metrics["method"] == "relational"
    assert "too few labels" in found.metrics["reason"]


def test_it_reports_each_score_and_runs_what_it_chose(world):
    found = bcd.classify(**world)
    assert set(found.metrics["validation"]) == {"relational", "iterative", "belief"}
    assert "held-out labels" in found.metrics["reason"]
    assert found.predictions.equals(
        bcd.classify(**world, method=found.metrics["method"]).predictions
    )


@pytest.mark.parametrize("large", [False, True])
def test_held_out_labels_do_not_leak(monkeypatch, large):
    """Classes that have nothing to do with edges or features can only be guessed."""
    monkeypatch.setattr(problem, "LARGE", 1 if large else problem.LARGE)
    rng = np.random.default_rng(0)
    tables = planted(rng, np.ones((3, 3)), 2000, 5000, known=0.8)
    noise = pa.table({"node": range(2000), "features": list(rng.normal(size=(2000, 8)))})
    assert max(bcd.classify(**tables, features=noise).metrics["validation"].values()) < 0.41


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("opposites", [False, True])
def test_it_does_about_as_well_as_the_best_method(monkeypatch, opposites, large):
    monkeypatch.setattr(problem, "LARGE", 1 if large else problem.LARGE)
    sizes = {"nodes": 2000, "edges": 10_000, "classes": 2, "known": 0.1, "width": 0}
    tables = labelled(LabelledSettings(**sizes, opposites=opposites))
    auto, *others = (
        bcd.classify(**tables, method=method).metrics["accuracy"]
        for method in ("auto", "relational", "iterative", "belief")
    )
    assert auto > max(0.85, max(others) - 0.04)


def test_fifty_classes(method):
    sizes = {"nodes": 1000, "edges": 5000, "classes": 50, "known": 0.2, "width": 0}
    found = bcd.classify(**labelled(LabelledSettings(**sizes, mixing=0.1)), method=method)
    # The iterative classifier has 50 x 50 weights to learn, from 200 labels.
    assert found.metrics["accuracy"] > (0.7 if method == "iterative" else 0.8)


def test_the_report_shows_the_evidence_and_labels_stay_text(plain_world):
    script = "<script>alert(1)</script>"
    named = {
        name: plain_world[name].set_column(1, "label", pa.array([script, "b", "c"]).take(rows[1]))
        for name, rows in plain_world.items()
        if name != "edges"
    }
    auto, belief = (bcd.classify(**plain_world | named, method=m) for m in ("auto", "belief"))
    assert auto.sections[0].title == "Method"
    sections = {section.title: section for section in belief.sections}
    assert {"Convergence", "Confidence", "Confusion", "Learned potential"} <= set(sections)
    confusion = np.array(sections["Confusion"].values)
    assert confusion.trace() / confusion.sum() == pytest.approx(belief.metrics["accuracy"])
    assert script not in belief.report() and "&lt;script&gt;" in belief.report()
