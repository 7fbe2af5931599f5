"""The kinds of input that `generate` makes, and their options."""

from dataclasses import dataclass

from bcd_spark import limits
from bcd_spark.errors import InputError
from bcd_spark.options import Checked, option


@dataclass(frozen=True, kw_only=True)
class GenerateSettings(Checked):
    seed: int = option(0, "Seed of every random choice.", least=0)


@dataclass(frozen=True, kw_only=True)
class PlantedSettings(GenerateSettings):
    """A bipartite graph with planted communities: edges, truth."""

    rows: int = option(16_000, "Nodes on the src side.", least=1, below=2**31)
    columns: int = option(22_000, "Nodes on the dst side.", least=1, below=2**31)
    edges: int = option(60_000, "Edges drawn; repeats are dropped.", least=1, most=500_000_000)
    groups: int = option(40, "Communities.", least=1)
    mixing: float = option(0.05, "Share of edges drawn regardless of community.", least=0, most=1)
    even: bool = option(False, "Equal expected degrees, in place of heavy-tailed ones.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.groups > min(self.rows, self.columns):
            raise InputError(
                "--groups is above --rows or --columns. Each needs a node on each side."
            )


@dataclass(frozen=True, kw_only=True)
class RatingsSettings(GenerateSettings):
    """Ratings from 1 to 5 by users with friends of like taste: ratings, test, trust, groups."""

    users: int = option(4_000, "Users.", least=1, below=2**31)
    items: int = option(2_000, "Items.", least=1, below=2**31)
    ratings: int = option(60_000, "Ratings drawn; repeats are dropped.", least=1, most=500_000_000)
    links: int = option(
        20_000, "Trust links drawn, in lists and groups.", least=0, most=500_000_000
    )
    tastes: int = option(20, "Kinds of user, each with its own items.", least=1)
    mixing: float = option(0.3, "Share of draws made regardless of taste.", least=0, most=1)
    test_share: float = option(0.2, "Share of the ratings put in test.", least=0, below=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tastes > min(self.users, self.items):
            raise InputError("--tastes is above --users or --items. Each needs a user and an item.")


@dataclass(frozen=True, kw_only=True)
class LabelledSettings(GenerateSettings):
    """A graph with planted classes, a few of them known: edges, labels, features, truth."""

    nodes: int = option(20_000, "Nodes.", least=2, below=2**31)
    edges: int = option(60_000, "Edges drawn; repeats are dropped.", least=1, most=500_000_000)
    classes: int = option(5, "Classes.", least=2, most=limits.CLASSES)
    mixing: float = option(0.4, "Share of edges drawn regardless of class.", least=0, most=1)
    opposites: bool = option(False, "Link each class to the next, in place of itself.")
    known: float = option(0.02, "Share of the nodes put in labels.", above=0, most=1)
    width: int = option(8, "Features of each node; 0 writes no such table.", least=0, most=4096)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.classes > self.nodes:
            raise InputError("--classes is above --nodes. Each needs a node.")


@dataclass(frozen=True, kw_only=True)
class ReviewsSettings(GenerateSettings):
    """Ratings from 1 to 5, with some raters who say the opposite of the truth: ratings, truth."""

    users: int = option(6_000, "Users.", least=1, below=2**31)
    items: int = option(2_000, "Items.", least=1, below=2**31)
    ratings: int = option(60_000, "Ratings drawn; repeats are dropped.", least=1, most=500_000_000)
    frauds: float = option(0.05, "Share of the users who lie.", least=0, most=1)


# Each kind's settings, and the function that turns them into a dict of Arrow tables.
KINDS: dict[str, tuple[type[GenerateSettings], str]] = {
    "planted": (PlantedSettings, "bcd_spark.generate.planted:planted"),
    "ratings": (RatingsSettings, "bcd_spark.generate.ratings:ratings"),
    "labelled": (LabelledSettings, "bcd_spark.generate.labelled:labelled"),
    "reviews": (ReviewsSettings, "bcd_spark.generate.reviews:reviews"),
}
