"""Measures quality with a second model, the probe, which never sees a tenth of the pairs.

The served model has seen every rating, and passes that on to each model that starts from it, so
no old pair can test it. The probe has the same settings and a chain of warm starts of its own.
A pair's ids decide whether it is held out, so no probe in the chain has seen it. The pairs are
also nearly the same from night to night, which makes the nights' scores comparable.
"""

from dataclasses import dataclass, replace
from math import sqrt

from bcd_spark.engine.keys import uniform
from bcd_spark.engine.steps import Out, Part
from bcd_spark.recommend.jobs import Evidence
from bcd_spark.recommend.model import Model, read_model
from bcd_spark.recommend.ratings import hold_out
from bcd_spark.recommend.scores import accuracy
from bcd_spark.recommend.settings import TrainSettings
from bcd_spark.recommend.sparse import Sparse
from bcd_spark.recommend.training import train_model
from bcd_spark.run import Run

HELD_SHARE = 0.1
SCORED_USERS = 20_000
SALT = 0x70726F6265  # far from the salts that settings are chosen with


@dataclass(frozen=True)
class Quality:
    """A held-out score, of which more is better."""

    name: str
    value: float
    error: float  # a bound on its standard error


@dataclass(frozen=True, eq=False)
class Probe:
    model: Model
    quality: Quality
    metrics: dict[str, float]


def fit_probe(run: Run, evidence: Evidence, settings: TrainSettings, warm: bool) -> Probe | None:
    """The settings must be complete. None if there are too few ratings to hold some out."""
    kept, held = hold_out(run.runner, evidence.ratings, HELD_SHARE, SALT)
    if not (kept.count and held.count):
        return None
    if held.users > SCORED_USERS:
        drawn = run.runner.step(_draw_users, held.matrix, share=SCORED_USERS / held.users)
        held = replace(held, matrix=drawn.matrix, count=drawn.total[0], users=drawn.total[1])
    run.progress("Fitting the probe, which measures quality")
    start = read_model(run, "probe") if warm else None
    model = train_model(run, kept, evidence.trust, settings, start).model
    scores = {name: v or 0.0 for name, v in accuracy(run.runner, model, kept, held).items()}
    if settings.objective == "ranking":
        ndcg = scores["ndcg"]
        quality = Quality("held_out_ndcg", ndcg, sqrt(max(ndcg * (1 - ndcg), 0) / held.users))
        return Probe(model, quality, {quality.name: ndcg})
    # Even a useless model has an RMSE close to a good one's, but it explains none of the variance.
    explained = 1 - (scores["rmse"] / scores["mean_rmse"]) ** 2 if scores["mean_rmse"] else 0.0
    quality = Quality("held_out_r2", explained, 1 / sqrt(held.count))
    return Probe(model, quality, {quality.name: explained, "held_out_rmse": scores["rmse"]})


def _draw_users(part: Part, held: Sparse, *, share: float) -> Out:
    drawn = held.select_rows(uniform(held.rows, SALT, 2) < share)
    return Out((len(drawn.edges.indices), len(drawn.rows)), matrix=drawn)
