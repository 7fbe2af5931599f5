"""The constants of the objective, in the form that the row solver takes.

Ratings R and trust S share the user factors U. A row is its factors and two more lanes,

    user [U, bias, 1]      item [V, 1, bias]      trustee [Z, 0, bias]

so that one inner product gives a cell's whole score.
"""

from dataclasses import dataclass
from math import log

import numpy as np

from bcd_spark.engine.kernels import Floats
from bcd_spark.recommend.settings import TrainSettings
from bcd_spark.recommend.solver import IDENTITY, LOGISTIC, RANKING, Loss

USER_BIAS, COLUMN_BIAS = -2, -1


@dataclass(frozen=True, eq=False)
class Problem:
    """Lists have an entry for the ratings and, if it is fitted, one for the trust."""

    form: int
    losses: list[Loss]
    user_penalty: Floats  # the regularisation of each lane
    column_penalties: list[Floats]
    user_free: Floats  # 1 for the lanes to fit
    column_free: Floats

    @staticmethod
    def of(settings: TrainSettings, means: list[float]) -> "Problem":
        """The settings must be complete, as `tuning.choose` leaves them."""
        rank, biases, weight = settings.rank or 0, settings.biases, settings.trust_weight or 0.0
        if settings.objective == "ranking":
            c = settings.confidence or 0.0
            form, losses = RANKING, [Loss(1, 0.25 * c, 0.75 * c), Loss(weight, 0, c)]
        else:
            form = LOGISTIC if settings.link == "logistic" else IDENTITY
            offsets = [_logit(mean) if form == LOGISTIC else mean for mean in means]
            losses = [Loss(scale, base * biases, 0) for scale, base in zip((1, weight), offsets)]

        def lanes(factors: float | None, bias: float | None, place: int) -> Floats:
            values = np.append(np.full(rank, settings.reg if factors is None else factors), (0, 0))
            values[place] = bias or 0
            return values

        columns = settings.reg_items, settings.reg_trustees
        return Problem(
            form,
            losses[: len(means)],
            lanes(settings.reg_users, settings.reg_biases, USER_BIAS),
            [lanes(reg, settings.reg_biases, COLUMN_BIAS) for reg in columns[: len(means)]],
            lanes(1, biases and form != RANKING, USER_BIAS),
            lanes(1, biases, COLUMN_BIAS),
        )

    def unobserved(self, table: int, gram: Floats) -> Floats:
        """The quadratic form that counts all of a table's cells as zeros, from the other side's."""
        return gram * (self.losses[table].scale if self.form == RANKING else 0)


def _logit(mean: float) -> float:
    mean = min(max(mean, 0.01), 0.99)
    return log(mean / (1 - mean))
