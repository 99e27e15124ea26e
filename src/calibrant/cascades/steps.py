"""The steps that fit and measure cascades. A cascade is built with its first stage, and reads the others' tables."""

from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import polars as pl

from calibrant import tables
from calibrant._internal.hashing import digest
from calibrant.cascades.fitting import Candidate, Fitter, choose, frontier, meets_target, shortfall
from calibrant.cascades.measuring import measure_cascade
from calibrant.cascades.metrics import describe_overrun, reported_cascades
from calibrant.cascades.policy import Policy
from calibrant.cascades.questions import STAGE_TABLES, load_questions
from calibrant.cascades.tables import CASCADE_VERSIONS, CASCADES
from calibrant.config.cascades import CHOSEN, Cascade
from calibrant.errors import CalibrantError
from calibrant.steps.checks.findings import Finding
from calibrant.steps.experiments import Experiment
from calibrant.steps.recipes import non_defaults
from calibrant.steps.step import StepContext, step
from calibrant.store.calibrator_registry import STATUS, amend, retire


def target_kept(cascades: pl.LazyFrame) -> Finding:
    """No cascade loses more accuracy than it is allowed, or is over its budget."""
    chosen = reported_cascades(cascades.drop("asked", "frontier").collect()).filter(policy=CHOSEN)
    names = [row["cascade_name"] for row in chosen.iter_rows(named=True) if describe_overrun(row)]
    return f"These cascades miss their target: {', '.join(names)}." if names else None


def _links(experiment: Experiment) -> dict[str, tuple[tables.Table, ...]]:
    return {stage: STAGE_TABLES for cascade in experiment.cascades.values() for stage in cascade.stages[1:]}


def _settings(experiment: Experiment) -> dict[str, Any]:
    stages = [experiment.sibling(stage) for cascade in experiment.cascades.values() for stage in cascade.stages]
    return {
        "cascades": {name: non_defaults(cascade) for name, cascade in experiment.cascades.items()},
        "prices": [non_defaults(stage.model, "prices") for stage in stages if stage and stage.model],
    }


class _Fit:
    """One cascade's questions and candidate policies, which both steps of a run need."""

    def __init__(self, context: StepContext, cascade: Cascade) -> None:
        self.rows = load_questions(context, cascade)
        self.fitter = Fitter(self.rows.train)

    @classmethod
    def of(cls, context: StepContext, name: str) -> "_Fit":
        cascade, cache = context.experiment.cascades[name], context.experiment.run_cache
        state = [context.warehouse.fingerprint(table, stage) for stage in cascade.stages for table in STAGE_TABLES]
        if (key := (cls, name, digest(state))) not in cache:
            cache[key] = cls(context, cascade)
        fit: _Fit = cache[key]
        return fit

    @cached_property
    def candidates(self) -> list[Candidate]:
        return self.fitter.candidates()


@step(CASCADE_VERSIONS, STAGE_TABLES, settings=_settings, links=_links, keeps_history=True)
def build_cascade_versions(context: StepContext) -> pl.DataFrame:
    versions, notes = context.stored(CASCADE_VERSIONS), []
    for name, cascade in context.experiment.cascades.items():
        try:
            history = _challenge(versions.filter(cascade_name=name), name, cascade, _Fit.of(context, name))
            versions = versions.remove(cascade_name=name).vstack(history)
        except CalibrantError as error:
            notes.append(f"The cascade {name} was not fitted: {error}")
    context.note = "\n".join(notes) or None
    return versions


def _challenge(history: pl.DataFrame, name: str, cascade: Cascade, fit: _Fit) -> pl.DataFrame:
    """Return the cascade's versions with a new one, unless the last was fitted on these very rows and settings."""
    settings = digest(non_defaults(cascade))
    fingerprints = {"settings_fingerprint": settings, "data_fingerprint": digest([settings, fit.rows.fingerprint])}
    if history.height and history["data_fingerprint"][-1] == fingerprints["data_fingerprint"]:
        return history
    challenger = choose(fit.candidates, cascade)
    if not challenger:
        raise CalibrantError(
            f"the cheapest stage costs {min(each.cost for each in fit.candidates):.3g}. Raise max_cost."
        )
    champions = history.filter(status="champion")
    status, reason = "champion", "the first fit" if champions.is_empty() else "the settings changed"
    if settings in champions["settings_fingerprint"]:
        status, reason = _gate(
            challenger, fit.fitter.assess(Policy.model_validate_json(champions["saved_policy"][0])), cascade
        )
    if status == "champion" and champions["pinned"].any():
        status, reason = "held", f"{reason}, but the champion is pinned"
    version = max(history["version"], default=0) + 1
    history = amend(history, STATUS == "held", f"superseded by version {version}", status="rejected")
    record = {
        **fingerprints,
        "cascade_name": name,
        "version": version,
        "fitted_at": datetime.now(UTC),
        "status": status,
        "pinned": False,
        "reason": reason,
        "route": challenger.policy.route,
        "labelled_rows": len(fit.rows.train.weights),
        "saved_policy": challenger.policy.model_dump_json(),
    }
    history = retire(history, version) if status == "champion" else history
    return history.vstack(pl.DataFrame([record], CASCADE_VERSIONS.schema))


def _gate(challenger: Candidate, champion: Candidate, cascade: Cascade) -> tuple[str, str]:
    """Compare the two on today's training rows, and return the challenger's status with the reason."""
    figures = (
        f"it costs {challenger.cost:.3g} and loses {challenger.loss:.1%}, "
        f"against the champion's {champion.cost:.3g} and {champion.loss:.1%}"
    )
    if not meets_target(champion, cascade):
        return "champion", f"the champion no longer meets the target: {figures}"
    if shortfall(challenger, cascade) < shortfall(champion, cascade):
        return "champion", f"better: {figures}"
    return "rejected", f"no better: {figures}"


@step(
    CASCADES, [*STAGE_TABLES, CASCADE_VERSIONS], settings=_settings, code_version=2, checks=[target_kept], links=_links
)
def build_cascades(context: StepContext) -> pl.DataFrame:
    cascade_versions = context.read(CASCADE_VERSIONS)
    rows = []
    for champion in cascade_versions.filter(status="champion").iter_rows(named=True):
        name, policy = champion["cascade_name"], Policy.model_validate_json(champion["saved_policy"])
        try:
            fit = _Fit.of(context, name) if name in context.experiment.cascades else None
        except CalibrantError:  # the note of `cascade_versions` says why
            fit = None
        if not fit or not set(policy.route) <= set(fit.rows.train.columns):
            continue
        policies = [candidate.policy for candidate in frontier(fit.candidates)]
        cascade = context.experiment.cascades[name]
        shared = {"cascade_name": name, "version": champion["version"], "max_cost": cascade.max_cost}
        shared["max_accuracy_loss"] = cascade.max_accuracy_loss if cascade.max_cost is None else None
        for split, questions in (("train", fit.rows.train), ("test", fit.rows.test)):
            if len(questions.weights):
                figures = measure_cascade(questions, policy, policies, fit.rows.train.best_stage, context.settings.seed)
                rows += [row | shared | {"split": split} for row in figures]
    return pl.DataFrame({name: [row[name] for row in rows] for name in CASCADES.schema}, CASCADES.schema)
