"""The `trust`, `train`, `recommend` and `predict` jobs: from their tables to their findings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from bcd_spark.engine.keys import distinct
from bcd_spark.engine.rows import Rows, gather
from bcd_spark.engine.steps import Out, Part, Shards
from bcd_spark.errors import InputError
from bcd_spark.options import Settings, flag, options_of
from bcd_spark.recommend import outputs, report
from bcd_spark.recommend.lists import top_lists
from bcd_spark.recommend.model import Form, Model, model_tables, read_model
from bcd_spark.recommend.overlap import require_overlap
from bcd_spark.recommend.ratings import Ratings, read_ratings
from bcd_spark.recommend.scores import score
from bcd_spark.recommend.settings import RecommendSettings, TrainSettings, TrustSettings
from bcd_spark.recommend.social import place_by_friends
from bcd_spark.recommend.training import inherit, train_model
from bcd_spark.recommend.trust import Trust, read_trust
from bcd_spark.run import Findings, Run
from bcd_spark.tables.load import IdColumn, names_of, require_shared


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of the users, read and checked."""

    ratings: Ratings
    trust: Trust | None
    test: Ratings | None

    @property
    def user_ids(self) -> list[IdColumn]:
        return [self.ratings.ids["user"], *(self.trust.ids if self.trust else [])]


@dataclass(frozen=True, eq=False)
class Request:
    """Whom to serve, and from what: the keywords of `top_lists`, and the columns behind them."""

    limits: dict[str, Shards]
    ids: dict[str, IdColumn]


def score_trust(run: Run, settings: TrustSettings) -> Findings:
    trust = read_trust(run, settings, extend_given=True)
    if trust is None:
        raise InputError("trust needs --trust, --groups or both.")
    table, histograms = outputs.trust_table(run.runner, trust, names_of(run.runner, *trust.ids))
    return Findings(
        {"trust": table},
        {"direct": trust.direct, "indirect": trust.indirect},
        resolved={"candidates": trust.candidates},
        sections=[report.trust_values(histograms)],
        notes=trust.notes,
    )


def train(run: Run, settings: TrainSettings) -> Findings:
    evidence, model, findings = _train(run, settings)
    users = names_of(run.runner, *evidence.user_ids)
    items = names_of(run.runner, evidence.ratings.ids["item"])
    return replace(findings, tables=model_tables(run.runner, model, users, items))


def recommend(run: Run, settings: RecommendSettings) -> Findings:
    request = read_request(run)
    obtain = _reuse if "model" in run.earlier else _train
    evidence, model, findings = obtain(run, settings)
    return combined(findings, serve(run, model, evidence, request, settings.top))


def predict(run: Run, settings: Settings) -> Findings:
    if Form.from_record(run.earlier["model"], "model").objective != "rating":
        raise InputError(
            "This model ranks items, and its scores are not ratings. "
            "Train one with --objective rating, or use the recommend job."
        )
    model, pairs = read_model(run, "model"), read_ratings(run, "pairs")
    run.count("pairs", merged=-run.inputs["pairs"]["merged"])  # each repeat gets its own row
    names = [names_of(run.runner, pairs.ids[role]) for role in ("user", "item")]
    table, (count, cold) = outputs.prediction_table(run.runner, model, pairs.matrix, *names)
    return Findings({"predictions": table}, {"pairs": count, "cold_pairs": cold})


def read_evidence(
    run: Run, settings: TrainSettings, *, counts: bool, until: float | None = None
) -> Evidence:
    ratings = read_ratings(run, counts=counts, until=until)
    test = read_ratings(run, "test", counts=counts) if "test" in run.sources else None
    return Evidence(ratings, read_trust(run, settings, raters=ratings), test)


def read_request(run: Run) -> Request:
    limits, ids = {}, {}
    for name, role in (("users", "user"), ("items", "item")):
        if name in run.sources:
            loaded = run.load(name, role)
            done = run.runner.step(_distinct, loaded.rows, role=role)
            run.count(name, merged=loaded.count - done.total)
            limits[name], ids[name] = done.keys, loaded.ids[role]
    if "exclude" in run.sources:
        limits["exclude"] = read_ratings(run, "exclude").matrix
    return Request(limits, ids)


def learn(
    run: Run, evidence: Evidence, settings: TrainSettings, start: Model | None = None
) -> tuple[Model, Findings]:
    """Train a model. The findings describe and score it, and have no tables yet."""
    trained = train_model(run, evidence.ratings, evidence.trust, settings, start)
    choice, trust = trained.choice, evidence.trust
    feedback = "counts" if evidence.ratings.scale.counts else "ratings"
    findings = Findings(
        {},
        {"loss": trained.losses[-1]},
        len(trained.losses),
        trained.converged,
        trained.resolved | {"feedback": feedback, "candidates": trust and trust.candidates},
        report.training(trained),
        {
            "model": trained.model.form.to_json(),
            "losses": trained.losses,
            "tuning": {"ratings": choice.sampled, "trials": choice.trials},
        },
    )
    return trained.model, combined(_assess(run, trained.model, evidence), findings)


def serve(run: Run, model: Model, evidence: Evidence, request: Request, top: int) -> Findings:
    """The table `recommendations`, and what it covers."""
    runner, ratings = run.runner, evidence.ratings
    listed = top_lists(runner, model, ratings.matrix, top, **request.limits)
    if "items" in request.ids:
        require_shared(listed.offered, request.ids["items"], ratings.ids["item"])
    user_ids = [*evidence.user_ids, model.ids.get("users"), request.ids.get("users")]
    item_ids = [ratings.ids["item"], model.ids.get("items")]
    names = [names_of(runner, *filter(None, ids)) for ids in (user_ids, item_ids)]
    table, served = outputs.list_table(runner, listed, *names)
    run.progress(f"Listed items for {sum(served.bases.values()):,} users")
    metrics: dict[str, float] = {"coverage": served.items / listed.offered}
    metrics |= {f"{basis}_users": count for basis, count in served.bases.items()}
    notes = []
    if "items" in request.ids:
        asked = run.inputs["items"]
        if unrated := asked["read"] - asked["dropped"] - asked["merged"] - listed.offered:
            notes.append(
                f"The model has no rating of {unrated:,} items on offer, so none is listed."
            )
    sections = report.lists(served, listed.offered)
    return Findings({"recommendations": table}, metrics, sections=sections, notes=notes)


def combined(first: Findings, second: Findings) -> Findings:
    """The findings of two parts of one job."""
    return Findings(
        {**first.tables, **second.tables},
        {**first.metrics, **second.metrics},
        first.iterations + second.iterations,
        first.converged and second.converged,
        {**first.resolved, **second.resolved},
        [*first.sections, *second.sections],
        {**first.details, **second.details},
        [*first.notes, *second.notes],
    )


def _train(run: Run, settings: TrainSettings) -> tuple[Evidence, Model, Findings]:
    start = None
    if "previous" in run.earlier:
        settings = inherit(settings, run.earlier["previous"]["settings"])
        start = read_model(run, "previous")
    evidence = read_evidence(run, settings, counts=settings.feedback == "counts")
    if start is not None:
        require_overlap(run.runner, evidence.ratings, start)
    return evidence, *learn(run, evidence, settings, start)


def _reuse(run: Run, settings: TrainSettings) -> tuple[Evidence, Model, Findings]:
    """Read a saved model. A trust table places, afresh, the users who have no ratings in it."""
    if "previous" in run.earlier:
        raise InputError("--model is used as it is, and --previous trains further. Give only one.")
    trained_with = _training_options(settings, run.earlier["model"]["settings"])
    model = read_model(run, "model")
    evidence = read_evidence(run, settings, counts=model.form.scale.counts)
    unseen = evidence.ratings.users - require_overlap(run.runner, evidence.ratings, model)
    if evidence.trust:
        model = place_by_friends(run.runner, model, evidence.trust.matrix)
    note = f"The model has none of the ratings of {unseen:,} users. Train again to use their taste."
    findings = Findings({}, {}, resolved=trained_with, notes=[note] if unseen else [])
    return evidence, model, combined(_assess(run, model, evidence), findings)


def _training_options(settings: TrainSettings, saved: Mapping[str, Any]) -> dict[str, Any]:
    """The model's own training options. One that asks for something else is refused."""
    own = [item for item in options_of(TrainSettings) if item not in options_of(TrustSettings)]
    for item in own:
        if getattr(settings, item.name) not in (item.default, saved.get(item.name)):
            raise InputError(
                f"{flag(item.name)} cannot change a --model, which was trained with "
                f"{saved.get(item.name)}. Leave one of them out."
            )
    return {item.name: saved.get(item.name) for item in own}


def _assess(run: Run, model: Model, evidence: Evidence) -> Findings:
    notes = evidence.trust.notes if evidence.trust else []
    if evidence.test is None:
        return Findings({}, {}, notes=notes)
    metrics = score(run.runner, model, evidence.ratings, evidence.test)
    return Findings({}, metrics, sections=[report.scores(metrics)], notes=notes)


def _distinct(part: Part, inbox: list[Rows], *, role: str) -> Out:
    keys = distinct(gather(inbox)[role])[0]
    return Out(len(keys), keys=keys)
