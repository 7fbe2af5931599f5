"""Trains a model: completes the settings, fits the factors and places users by their friends."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from bcd_spark.errors import InputError
from bcd_spark.recommend.alternate import ITERATIONS, TOLERANCE, alternate
from bcd_spark.recommend.layout import lay_out
from bcd_spark.recommend.model import Model
from bcd_spark.recommend.ratings import Ratings
from bcd_spark.recommend.settings import SEPARATE_REGS, TrainSettings
from bcd_spark.recommend.social import place_by_friends
from bcd_spark.recommend.trust import Trust
from bcd_spark.recommend.tuning import CHOSEN, Choice, choose
from bcd_spark.run import Run


@dataclass(frozen=True, eq=False)
class Trained:
    model: Model
    choice: Choice
    losses: list[float]
    converged: bool

    @property
    def resolved(self) -> dict[str, Any]:
        """The settings that may have been left to the job, as they were used."""
        names = (*CHOSEN, "rank", "iterations", "tolerance")
        return {name: getattr(self.choice.settings, name) for name in names}


def train_model(
    run: Run,
    ratings: Ratings,
    trust: Trust | None,
    settings: TrainSettings,
    start: Model | None = None,
) -> Trained:
    """Fit from random factors or from `start`, which `inherit` has checked the settings against."""
    if settings.objective == "rating" and "rating" not in run.sources["ratings"].columns:
        raise InputError(
            f"--objective rating needs a rating column, and {run.sources['ratings'].label} has "
            "none. Name it in --ratings-columns, or use --objective ranking."
        )
    tolerance = TOLERANCE if settings.tolerance is None else settings.tolerance
    settings = replace(settings, iterations=settings.iterations or ITERATIONS, tolerance=tolerance)
    choice = choose(run, ratings, trust, settings)
    fitted_trust = trust.matrix if trust and choice.settings.trust_weight else None
    layout = lay_out(run.runner, ratings, fitted_trust)
    fit = alternate(run.runner, layout, choice.settings, start, run.progress)
    model = place_by_friends(run.runner, fit.model, trust.matrix) if trust else fit.model
    return Trained(model, choice, fit.losses, fit.converged)


def inherit(
    settings: TrainSettings, earlier: Mapping[str, Any], *, choices: bool = True
) -> TrainSettings:
    """Take the unset settings from an earlier run's. Without `choices`, only its rank and link."""
    fixed = ("rank", "link")
    inherited: dict[str, Any] = {
        name: earlier.get(name)
        for name in ((*fixed, *CHOSEN) if choices else fixed)
        if getattr(settings, name) is None
        and not (settings.reg is not None and name in SEPARATE_REGS)
    }
    for name in ("objective", "biases", *fixed):
        if name not in inherited and getattr(settings, name) != earlier[name]:
            raise InputError(
                f"The previous model has {name} {earlier[name]}, and this run has "
                f"{getattr(settings, name)}. Make them the same, or train without --previous."
            )
    return replace(settings, **inherited)
