"""Bipartite communities, social recommendation and node classification on Spark."""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from bcd_spark.errors import InputError as InputError

__version__ = "0.1.0"

# Each name is imported on first use, so that `bcd-spark --help` loads neither NumPy nor Spark.
_PUBLIC = {
    "Result": "bcd_spark.api.result",
    "load_result": "bcd_spark.api.result",
    "find_communities": "bcd_spark.api.communities",
    "score_trust": "bcd_spark.api.recommend",
    "train": "bcd_spark.api.recommend",
    "recommend": "bcd_spark.api.recommend",
    "predict": "bcd_spark.api.recommend",
    "load_model": "bcd_spark.api.recommend",
    "refresh": "bcd_spark.api.refresh",
    "current": "bcd_spark.api.refresh",
    "HeldBackError": "bcd_spark.api.refresh",
    "classify": "bcd_spark.api.classify",
    "score_fraud": "bcd_spark.api.classify",
}

if TYPE_CHECKING:
    from bcd_spark.api.classify import classify as classify
    from bcd_spark.api.classify import score_fraud as score_fraud
    from bcd_spark.api.communities import find_communities as find_communities
    from bcd_spark.api.recommend import load_model as load_model
    from bcd_spark.api.recommend import predict as predict
    from bcd_spark.api.recommend import recommend as recommend
    from bcd_spark.api.recommend import score_trust as score_trust
    from bcd_spark.api.recommend import train as train
    from bcd_spark.api.refresh import HeldBackError as HeldBackError
    from bcd_spark.api.refresh import current as current
    from bcd_spark.api.refresh import refresh as refresh
    from bcd_spark.api.result import Result as Result
    from bcd_spark.api.result import load_result as load_result


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_PUBLIC[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_PUBLIC]


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the subpackage `classify` or `recommend` would hide the function of that name.
        if not (name in _PUBLIC and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
