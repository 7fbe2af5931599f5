"""The report's sections on trust, training, scores and lists."""

from bcd_spark.engine.kernels import Floats
from bcd_spark.recommend.outputs import TRUST_BINS, Served
from bcd_spark.recommend.scores import CUTOFF, FEW_RATINGS, Metrics
from bcd_spark.recommend.training import Trained
from bcd_spark.report.sections import Bars, Curve, Listing, Section


def trust_values(histograms: dict[str, Floats]) -> Section:
    return Bars(
        "Trust values",
        "Direct links were given. Indirect ones join users who trust the same people.",
        [f"{step / TRUST_BINS:.2f}" for step in range(TRUST_BINS)],
        {kind: histograms[kind].tolist() for kind in sorted(histograms)},
        "value, from",
        "links",
    )


def training(trained: Trained) -> list[Section]:
    caption = "The objective in each sweep. It levels off as the factors settle."
    sections: list[Section] = [Curve("Loss", caption, {"loss": trained.losses}, x_label="sweep")]
    if trials := trained.choice.trials:
        caption = (
            f"Each was fitted to most of {trained.choice.sampled:,} training ratings and scored "
            "on the rest. The regularisation used lies between the best ones."
        )
        rows = [list(trial.values()) for trial in trials]
        sections.append(Listing("Settings tried", caption, list(trials[0]), rows))
    return sections


def scores(metrics: Metrics) -> Section:
    if "ndcg" in metrics:
        names, baseline, counted = ["ndcg", "precision", "recall"], "popularity", "users"
        caption = f"At {CUTOFF}, beside the list of most-rated items. Higher is better."
    else:
        names, baseline, counted = ["rmse", "mae"], "mean", "pairs"
        caption = "Beside always predicting the mean rating. Lower is better."
    rows = [
        [who, metrics[f"{group}test_{counted}"], label, *(metrics[group + by + n] for n in names)]
        for who, group in (("all", ""), (f"under {FEW_RATINGS} ratings", "cold_"))
        for label, by in (("model", ""), (baseline, f"{baseline}_"))
    ]
    return Listing("Scores on the test table", caption, ["users", "count", "by", *names], rows)


def lists(served: Served, offered: int) -> list[Section]:
    caption = (
        f"{served.items:,} of the {offered:,} items on offer are in some list. A personal list "
        "rests on the user's ratings, a social one on those of friends, a popular one on neither."
    )
    users = {"users": list(served.bases.values())}
    return [
        Bars("Coverage", caption, list(served.bases), users, "basis", "users"),
        Listing("Sample lists", "Best first.", ["user", "basis", "items"], served.samples),
    ]
