"""The fitted factors against the objectives, written out on dense matrices."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import bcd_spark as bcd
from bcd_spark.recommend import alternate

USERS, ITEMS, RANK = 14, 11, 4
WEIGHT, BIAS_REG, CONFIDENCE = 0.7, 0.3, 6.0


class Dense:
    """Ratings R and trust S, NaN where unobserved, and the objective over [U, V, Z, biases]."""

    def __init__(self, objective, link, biases, regs):
        rng = np.random.default_rng(3)
        self.R = np.where(
            rng.random((USERS, ITEMS)) < 0.5, rng.integers(1, 6, (USERS, ITEMS)), np.nan
        )
        self.S = np.where(
            rng.random((USERS, USERS)) < 0.4, rng.uniform(0.1, 1, (USERS, USERS)), np.nan
        )
        np.fill_diagonal(self.S, np.nan)
        self.ranking, self.logistic = objective == "ranking", link == "logistic"
        self.biases, self.regs = biases, [*regs, *[BIAS_REG] * 3]
        self.options = dict(zip(("reg_users", "reg_items", "reg_trustees"), regs))
        self.options |= {"objective": objective, "link": link, "biases": biases}

    def train(self, **options):
        def cells(matrix, names):
            rows, columns = np.nonzero(~np.isnan(matrix))
            return pa.table([rows, columns, matrix[rows, columns]], names.split())

        ratings, trust = cells(self.R, "user item rating"), cells(self.S, "src dst value")
        fixed = {"trust_weight": WEIGHT, "reg_biases": BIAS_REG, "confidence": CONFIDENCE}
        model = bcd.train(ratings, trust=trust, rank=RANK, **fixed, **self.options, **options)
        tables = [t.sort_by(t.column_names[0]) for t in (model.users, model.items, model.trustees)]
        return model, [np.array(t[c].to_pylist()) for c in ("factors", "bias") for t in tables]

    def terms(self, point):
        """For R and for S: each cell's weight, its error, and the derivative of the link."""
        U, V, Z, user_bias, item_bias, trustee_bias = point
        r = (self.R - 1) / 4
        scores = U @ V.T + user_bias[:, None] + item_bias, U @ Z.T + trustee_bias
        for scale, given, extra, z in zip(
            (1, WEIGHT), (r, self.S), (0.25 + 0.75 * r, self.S), scores
        ):
            seen = ~np.isnan(given)
            if self.ranking:
                yield scale * np.where(seen, 1 + CONFIDENCE * extra, 1), z - seen, 1
            elif self.logistic:
                g = expit(z + self.biases * logit(np.nanmean(given)))
                yield scale * seen, np.nan_to_num(g - given), g * (1 - g)
            else:
                yield scale * seen, np.nan_to_num(z + self.biases * np.nanmean(given) - given), 1

    def loss(self, point):
        fit = sum((weight * error**2).sum() for weight, error, _ in self.terms(point))
        return (fit + sum(reg * (part**2).sum() for reg, part in zip(self.regs, point))) / 2

    def gradient(self, point):
        U, V, Z = point[:3]
        A, B = (weight * error * slope for weight, error, slope in self.terms(point))
        fit = A @ V + B @ Z, A.T @ U, B.T @ U, A.sum(1), A.sum(0), B.sum(0)
        return [slope + reg * part for slope, reg, part in zip(fit, self.regs, point)]


@pytest.fixture(
    params=[
        ("rating", "logistic", False, (0.02, 0.03, 0.04)),
        ("rating", "logistic", True, (0.02, 0.03, 0.04)),
        ("rating", "identity", True, (0.2, 0.3, 0.4)),
        ("ranking", "identity", True, (1.0, 2.0, 3.0)),
        ("ranking", "identity", False, (1.0, 2.0, 3.0)),
    ],
    ids=lambda case: "-".join(map(str, case[:3])),
)
def dense(request):
    return Dense(*request.param)


def test_the_gradients_agree_with_finite_differences(dense):
    _, point = dense.train(iterations=1)
    for part, gradient in zip(point, dense.gradient(point)):
        for cell in np.ndindex(part.shape):
            part[cell] += 1e-6
            above = dense.loss(point)
            part[cell] -= 2e-6
            assert gradient[cell] == pytest.approx((above - dense.loss(point)) / 2e-6, abs=1e-6)
            part[cell] += 1e-6


def test_the_gradients_vanish_at_convergence_and_the_loss_is_the_objective(dense):
    model, point = dense.train(iterations=400, tolerance=0)
    fitted = [True] * 3 + [dense.biases and not dense.ranking] + [dense.biases] * 2
    assert min(np.abs(part).max() for part in point[:3]) > 0.1
    for is_fitted, part, gradient, reg in zip(fitted, point, dense.gradient(point), dense.regs):
        assert np.abs(gradient if is_fitted else part).max() < 5e-3 * reg
    losses = np.array(model.record["losses"])
    assert losses[-1] == pytest.approx(dense.loss(point), rel=1e-4)
    assert np.diff(losses).max() < 1e-4 * losses[-1]


def test_blocks_change_only_the_last_digits(dense, strict, monkeypatch):
    monkeypatch.setattr(alternate, "DRIVER_GRAM_CELLS", 100)
    (_, one), (_, many) = (dense.train(iterations=4, blocks=blocks) for blocks in (1, 9))
    for left, right in zip(one, many):
        assert_allclose(left, right, atol=2e-4)


def test_saturated_rows_stay_finite_without_regularisation():
    dense = Dense("rating", "logistic", True, (0.0, 0.0, 0.0))
    dense.R = np.where(np.isnan(dense.R), np.nan, np.where(dense.R > 3, 5, 1))
    model, point = dense.train(iterations=100, tolerance=0)
    assert all(np.isfinite(part).all() for part in point)
    assert model.metrics["loss"] < model.record["losses"][0] / 5


def test_the_iteration_cap_is_not_convergence(dense):
    capped, settled = dense.train(iterations=2)[0], dense.train(iterations=200)[0]
    assert (capped.converged, capped.iterations) == (False, 2)
    assert settled.converged and settled.iterations < 200
