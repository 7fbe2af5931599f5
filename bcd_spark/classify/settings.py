"""The inputs and options of the `classify` and `fraud` jobs."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from bcd_spark.errors import InputError
from bcd_spark.job import Job
from bcd_spark.options import Settings, option
from bcd_spark.tables.roles import (
    EDGES,
    ITEM,
    LABEL,
    NODE,
    RATING,
    TIMESTAMP,
    USER,
    Role,
    TableSpec,
)


@dataclass(frozen=True, kw_only=True)
class ClassifySettings(Settings):
    method: Literal["auto", "relational", "iterative", "belief"] = option(
        "auto", "auto tries the other three on held-out labels, and runs the best."
    )
    bipartite: bool = option(
        False, "src and dst are separate sets of nodes. Other tables then need a side column."
    )
    balance: bool = option(
        True, "Hold class sizes to those among the labels: in relational, and a learned potential."
    )
    homophily: float | None = option(
        None,
        "For belief: the chance that an edge joins two nodes of one class. Default: learned.",
        least=0,
        most=1,
    )
    strength: float | None = option(
        None,
        "For belief: how much of a learned potential to use. Default: chosen on held-out labels.",
        above=0,
        most=1,
    )
    damping: float = option(0.3, "For belief: the share of the old message kept.", least=0, below=1)
    smoothing: int | None = option(
        None,
        "For iterative: steps of averaging features over neighbours; 0 is none. "
        "Default: chosen on held-out labels.",
        least=0,
        most=100,
    )
    # No option, since only Python can give one: see `with_classifier`.
    classifier: ClassVar[Any] = None


def with_classifier(estimator: Any) -> type[ClassifySettings]:
    """Settings that put a scikit-learn classifier in the place of logistic regression."""
    usable = all(hasattr(estimator, name) for name in ("fit", "predict", "get_params"))
    if isinstance(estimator, type) or not usable:
        raise InputError(
            f"classifier is {estimator!r}, but must be a scikit-learn classifier, "
            "such as RandomForestClassifier()."
        )

    class WithClassifier(ClassifySettings):
        classifier = estimator

    return WithClassifier


SIDE = Role("side", "label", required=False)
_NODE_LABELS = (NODE, LABEL, SIDE)
_PROBABILITY = Role("probability", "number", ("prior", "prob", "p"), least=0)
_VECTOR = Role("features", "vector", ("feature", "vector", "embedding"))
_POTENTIAL = (
    Role("src_label", "label"),
    Role("dst_label", "label"),
    Role("value", "number", ("potential", "weight"), least=0),
)

CLASSIFY = Job(
    "classify",
    "Label every node of a graph from a few known labels.",
    ClassifySettings,
    (
        EDGES,
        TableSpec("labels", _NODE_LABELS, "The known labels"),
        TableSpec(
            "features",
            (NODE, replace(SIDE, positional=False), _VECTOR),
            "An array, a Spark ML vector or several numeric columns for each node",
            False,
        ),
        TableSpec(
            "priors", (NODE, LABEL, _PROBABILITY, SIDE), "For belief: what nodes may be", False
        ),
        TableSpec("potential", _POTENTIAL, "For belief: how much classes attract", False),
        TableSpec("truth", _NODE_LABELS, "More labels, used only to score the result", False),
    ),
    "bcd_spark.classify.job:fit",
)


@dataclass(frozen=True, kw_only=True)
class FraudSettings(Settings):
    gamma1: float = option(1.0, "Weight of the rater's fairness in a reliability.", least=0)
    gamma2: float = option(1.0, "Weight of agreement with the crowd in a reliability.", least=0)
    user_prior: float = option(0.0, "Average ratings added to each user's fairness.", least=0)
    item_prior: float = option(0.0, "Average ratings added to each item's goodness.", least=0)
    scale: tuple[float, float] | None = option(
        None, "The worst and best possible rating, as MIN,MAX. Default: the extremes found."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.gamma1 + self.gamma2:
            raise InputError("--gamma1 and --gamma2 are both 0. Raise one of them.")
        if self.scale is not None and self.scale[0] >= self.scale[1]:
            raise InputError(f"--scale is {self.scale}, but MIN must be below MAX.")

    @property
    def trust(self) -> float:
        """The share of a reliability that is the rater's fairness."""
        return self.gamma1 / (self.gamma1 + self.gamma2)


FRAUD = Job(
    "fraud",
    "Score how fair each rater is, how good each item, and how reliable each rating.",
    FraudSettings,
    (
        TableSpec(
            "ratings", (USER, ITEM, replace(RATING, required=True), TIMESTAMP), "Who rated what"
        ),
        TableSpec(
            "truth",
            (replace(NODE, aliases=(*NODE.aliases, "user", *USER.aliases)), LABEL),
            "Users known to be 'fair' or 'fraud', used only to score the result",
            False,
        ),
    ),
    "bcd_spark.classify.fraud:fit",
)
