"""The inputs and options of the `trust`, `train`, `recommend` and `predict` jobs."""

from dataclasses import dataclass, replace
from typing import Literal

from bcd_spark import limits
from bcd_spark.errors import InputError
from bcd_spark.job import EarlierRun, Job
from bcd_spark.options import Settings, option
from bcd_spark.tables.roles import DST, ITEM, RATING, SRC, TIMESTAMP, USER, WEIGHT, Role, TableSpec

DEFAULT_RANKS = {"ranking": 64, "rating": 32}
SEPARATE_REGS = ("reg_users", "reg_items", "reg_trustees")
FACTOR_REGS = ("reg", *SEPARATE_REGS)
_CHOSEN = "Default: chosen on held-out ratings."


@dataclass(frozen=True, kw_only=True)
class TrustSettings(Settings):
    alpha: float = option(
        0.5, "In direct trust, the weight of groups against credibility.", above=0, below=1
    )
    beta: float = option(
        0.5,
        "In indirect trust, the weight of shared friends against credibility.",
        above=0,
        below=1,
    )
    indirect: int = option(
        20, "How many indirect links each user keeps.", least=0, most=limits.INDIRECT_LINKS
    )
    candidates: int | None = option(
        None,
        "How many of a much-trusted user's trusters are candidates for indirect links. "
        "Default: all of them where that is affordable.",
        least=1,
    )


@dataclass(frozen=True, kw_only=True)
class TrainSettings(TrustSettings):
    objective: Literal["ranking", "rating"] = option(
        "ranking", "Fit which items people choose, or the ratings that they give."
    )
    rank: int | None = option(
        None,
        "Factors per user and item. Default: {ranking} for ranking, {rating} for rating.".format(
            **DEFAULT_RANKS
        ),
        least=1,
        most=limits.RANK,
    )
    reg: float | None = option(
        None, f"Regularisation of the factors. {_CHOSEN}", least=0, most=1e12
    )
    reg_users: float | None = option(None, "That of users alone.", least=0, most=1e12)
    reg_items: float | None = option(None, "That of items alone.", least=0, most=1e12)
    reg_trustees: float | None = option(None, "That of trustees alone.", least=0, most=1e12)
    reg_biases: float | None = option(
        None,
        "That of the biases. Default: light for ranking, and for rating chosen with the rest.",
        least=0,
        most=1e12,
    )
    confidence: float | None = option(
        None, f"For ranking, the extra weight of a chosen item. {_CHOSEN}", least=0, most=1e6
    )
    trust_weight: float | None = option(
        None, f"Weight of trust against ratings. {_CHOSEN}", least=0, most=1e6
    )
    link: Literal["logistic", "identity"] | None = option(
        None, f"For rating, what turns a product of factors into a rating. {_CHOSEN}"
    )
    biases: bool = option(True, "Fit a mean and biases beside the factors.")
    feedback: Literal["ratings", "counts"] = option(
        "ratings", "counts adds up a pair's events, as happens when there is no rating column."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.objective == "ranking" and self.link == "logistic":
            raise InputError("--link logistic needs --objective rating. Ranking has no link.")

    @property
    def node_bytes(self) -> int:
        return 4 * ((self.rank or DEFAULT_RANKS[self.objective]) + 2)


@dataclass(frozen=True, kw_only=True)
class RecommendSettings(TrainSettings):
    top: int = option(10, "Items in each user's list.", least=1, most=limits.TOP)


RATINGS = TableSpec("ratings", (USER, ITEM, RATING, TIMESTAMP), "Who rated or chose what")
TEST = replace(RATINGS, name="test", help="Ratings used only to score the result", required=False)
_VALUE = replace(WEIGHT, name="value", aliases=("weight", "trust"))
TRUST = TableSpec("trust", (SRC, DST, _VALUE), "Who trusts whom", required=False)
GROUPS = TableSpec(
    "groups",
    (
        Role("owner", aliases=("ownerid", USER.name, *USER.aliases)),
        Role("group", aliases=("groupid", "circle")),
        Role("member", aliases=("memberid", "friend")),
    ),
    "The groups in which users have put their friends",
    required=False,
)
USERS = TableSpec("users", (USER,), "The users to serve, in place of all", required=False)
ITEMS = TableSpec("items", (ITEM,), "The items on offer, in place of all", required=False)
EXCLUDE = TableSpec("exclude", (USER, ITEM), "More pairs never to recommend", required=False)
PAIRS = TableSpec("pairs", (USER, ITEM), "The pairs whose ratings to predict")

_FITTED = (Role("factors", "vector"), Role("bias", "number"), Role("count", "number"))
_SERVED = (
    TableSpec("users", (USER, *_FITTED, Role("friends", "number")), ""),
    TableSpec("items", (ITEM, *_FITTED), ""),
)
MODEL = EarlierRun("model", ("train", "refresh"), _SERVED, "A trained model")
PREVIOUS = EarlierRun(
    "previous",
    MODEL.jobs,
    (*_SERVED, TableSpec("trustees", (USER, *_FITTED), "")),
    "A model to start from. Settings left unset are taken from it",
)

SCORE_TRUST = Job(
    "trust",
    "Turn groups and trust lists into direct and indirect trust values.",
    TrustSettings,
    (TRUST, GROUPS),
    "bcd_spark.recommend.jobs:score_trust",
)
TRAIN = Job(
    "train",
    "Fit user and item factors to ratings and trust.",
    TrainSettings,
    (RATINGS, TRUST, GROUPS, TEST),
    "bcd_spark.recommend.jobs:train",
    (PREVIOUS,),
)
RECOMMEND = Job(
    "recommend",
    "List each user's best unseen items, from a model or by training one.",
    RecommendSettings,
    (*TRAIN.tables, USERS, ITEMS, EXCLUDE),
    "bcd_spark.recommend.jobs:recommend",
    (MODEL, PREVIOUS),
)
PREDICT = Job(
    "predict",
    "Predict the ratings of user-item pairs.",
    Settings,
    (PAIRS,),
    "bcd_spark.recommend.jobs:predict",
    (replace(MODEL, required=True),),
)
