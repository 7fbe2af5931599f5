"""The `refresh` job from its tables to its findings: check the input, fit, and check the result.

What the next night needs of this one is under "refresh" in run.json.
"""

from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any

from bcd_spark.engine.steps import Shards
from bcd_spark.errors import InputError
from bcd_spark.options import Settings
from bcd_spark.recommend.jobs import combined, learn, read_evidence, read_request, serve
from bcd_spark.recommend.model import BASES, Model, model_tables, read_model
from bcd_spark.recommend.outputs import rating_table
from bcd_spark.recommend.refresh import checks
from bcd_spark.recommend.refresh.census import count_listed, take_census
from bcd_spark.recommend.refresh.changes import Turnover, compare_lists, turnover
from bcd_spark.recommend.refresh.checks import Check
from bcd_spark.recommend.refresh.probe import Probe, Quality, fit_probe
from bcd_spark.recommend.refresh.settings import SAMPLE, SEEDS, NightSettings
from bcd_spark.recommend.settings import TrainSettings
from bcd_spark.recommend.training import inherit
from bcd_spark.run import Findings, Run
from bcd_spark.tables.load import names_of


@dataclass(frozen=True)
class Start:
    """Where a fit starts."""

    source: str | None  # the earlier run whose factors and settings it takes; None is a cold start
    reason: str
    drift: float = 0.0  # the share of the input that has changed since the settings were chosen


@dataclass(frozen=True, eq=False)
class Attempt:
    start: Start
    model: Model
    probe: Probe | None
    findings: Findings
    reach: dict[str, int]  # the users served, and the items in some list
    checks: list[Check]


def refresh(run: Run, settings: NightSettings) -> Findings:
    night = Night(run, settings)
    if night.census.digest in settings.done:
        return Findings({}, {}, details={"refresh": {"digest": night.census.digest}})
    found = night.check_input()
    if not (_passed(found) or settings.force):
        return night.verdict(found)
    start, fallback = night.starts()
    attempt = night.attempt(start)
    # New settings that fail would be chosen again every night, and nothing would ever go live.
    if fallback and not (_passed(attempt.checks) or settings.force):
        run.progress("The new settings fail a check, so the live run's are tried")
        attempt = night.attempt(fallback)
    return combined(night.results(attempt), night.verdict([*found, *attempt.checks], attempt))


class Night:
    """Tonight's input, beside what the live run recorded of its own."""

    def __init__(self, run: Run, settings: NightSettings) -> None:
        self._run, self._settings = run, settings
        counts = settings.feedback == "counts"
        self._evidence = read_evidence(run, settings, counts=counts, until=settings.until)
        self._request = read_request(run)
        self.census = take_census(run, self._evidence, self._request)
        self._live: dict[str, Any] = run.earlier.get("live", {}).get("refresh", {})

    def check_input(self) -> list[Check]:
        if not self._live:
            return []
        before, now = self._live["sizes"], self.census.sizes
        return checks.check_input(before, now, self._turnover.kept, self._settings)

    def starts(self) -> tuple[Start, Start | None]:
        """Where to start, and where else if that fails the checks."""
        seeds = [seed.name for seed in SEEDS if seed.name in self._run.earlier]
        if len(seeds) > 1:
            raise InputError("To refresh, --model and --previous mean the same. Give only one.")
        if self._settings.cold:
            return Start(None, "--cold was given"), None
        if not self._live:
            given = Start(seeds[0], f"from --{seeds[0]}") if seeds else None
            return given or Start(None, "there is no earlier live run"), None
        if changed := [k for k, v in self._recipe.items() if v != self._live["recipe"].get(k)]:
            return Start(None, f"{', '.join(changed)} changed"), None
        drift = self._live["drift"] + self._change()
        reason = f"{drift:.1%} of the input has changed since the settings were chosen"
        if drift < self._settings.retune_after:
            return Start("live", reason, drift), None
        return Start(None, reason), Start("live", "settings chosen afresh failed a check")

    def attempt(self, start: Start) -> Attempt:
        run, evidence, settings = self._run, self._evidence, self._settings
        run.progress(f"Starting {'warm' if start.source else 'cold'}: {start.reason}")
        training: TrainSettings = settings
        if start.source:
            training = inherit(settings, run.earlier[start.source]["settings"])
        earlier = read_model(run, start.source) if start.source else None
        model, learnt = learn(run, evidence, training, earlier)
        training = inherit(training, asdict(training) | dict(learnt.resolved))
        if warm := start.source == "live" and "probe" in run.earlier:
            # The probe has as far to go as the model had, whose last sweep only showed its arrival.
            training = replace(training, iterations=max(1, learnt.iterations - 1))
        probe = fit_probe(run, evidence, training, warm)
        findings = combined(serve(run, model, evidence, self._request, settings.top), learnt)
        reach = {
            "served": sum(findings.metrics[f"{basis}_users"] for basis in BASES),
            "coverage": count_listed(run.runner, _lists(findings), settings.seed),
        }
        found = [checks.check_finite(run.runner, model, _lists(findings))]
        if self._live.get("audience") == self._audience:
            found += checks.check_coverage(self._live["reach"], reach, settings)
        before = self._live.get("quality")
        if probe and before and before["name"] == probe.quality.name:
            found.append(checks.check_quality(Quality(**before), probe.quality, settings))
        return Attempt(start, model, probe, findings, reach, found)

    def results(self, attempt: Attempt) -> Findings:
        """The run's tables and metrics."""
        runner, ratings, probe = self._run.runner, self._evidence.ratings, attempt.probe
        names = names_of(runner, *self._evidence.user_ids), names_of(runner, ratings.ids["item"])
        tables = model_tables(runner, attempt.model, *names)
        # The sample is stored by id, since the keys of text depend on the seed.
        tables[SAMPLE.name] = rating_table(runner, self.census.sample, *names)
        metrics: dict[str, Any] = {}
        if probe:
            tables |= {
                f"probe_{n}": t for n, t in model_tables(runner, probe.model, *names).items()
            }
            metrics |= probe.metrics
        if self._live:
            before, now = self._run.load("live.recommendations", "user"), _lists(attempt.findings)
            metrics["new_ratings"] = self._turnover.new
            metrics |= compare_lists(runner, before.rows, now, ratings, self._settings.seed)
        return combined(Findings(tables, metrics), attempt.findings)

    def verdict(self, found: list[Check], attempt: Attempt | None = None) -> Findings:
        failed = "forced" if self._settings.force else "held back"
        record: dict[str, Any] = {
            "verdict": "passed" if _passed(found) else failed,
            "checks": [asdict(check) for check in found],
            "digest": self.census.digest,
            "sizes": self.census.sizes,
        }
        if attempt:
            record |= {
                "start": "warm" if attempt.start.source else "cold",
                "reason": attempt.start.reason,
                "drift": attempt.start.drift,
                "recipe": self._recipe,
                "audience": self._audience,
                "reach": attempt.reach,
                "quality": asdict(attempt.probe.quality) if attempt.probe else None,
            }
        notes = []
        if self._settings.date and "timestamp" not in self._run.sources["ratings"].columns:
            notes.append("The ratings have no timestamp column, so --date only names the run.")
        return Findings({}, {}, details={"refresh": record}, notes=notes)

    @cached_property
    def _turnover(self) -> Turnover:
        return turnover(self._run, self._evidence.ratings, self._live["sizes"]["pairs"])

    def _change(self) -> float:
        """The share of the ratings, or of the trust links, that differs from the live run's."""
        before, pairs = self._live["sizes"], self._turnover
        links = abs(self.census.sizes["links"] / before["links"] - 1) if "links" in before else 0
        return max((pairs.new + pairs.lost + pairs.rerated) / before["pairs"], links)

    @property
    def _recipe(self) -> dict[str, Any]:
        """What was asked of the model. Settings chosen for one recipe do not suit another."""
        running = {item.name for item in fields(Settings)} - {"seed"}
        names = [item.name for item in fields(TrainSettings) if item.name not in running]
        return {name: getattr(self._settings, name) for name in names} | {
            "feedback": "counts" if self._evidence.ratings.scale.counts else "ratings",
            "trust": self._evidence.trust is not None,
        }

    @property
    def _audience(self) -> list[Any]:
        """What was asked of the lists. Their coverage is comparable only while this is the same."""
        return [self._settings.objective, self._settings.top, *sorted(self._request.ids)]


def _lists(findings: Findings) -> Shards:
    return findings.tables["recommendations"]


def _passed(found: list[Check]) -> bool:
    return all(check.passed for check in found)
