"""Describe settings and files as JSON values, for the parts of recipes that several steps share."""

from collections.abc import Iterable
from typing import Any

from calibrant._internal.hashing import digest_file
from calibrant.answers.custom import find_judge
from calibrant.config import Model, Section
from calibrant.datasets.sources import DataFile
from calibrant.judging import by_model
from calibrant.judging.databases import database_files
from calibrant.scoring.answering import ANSWER
from calibrant.scoring.prompts import template_text
from calibrant.scoring.registry import known_methods
from calibrant.steps.experiments import Experiment


def non_defaults(section: Section, *names: str) -> dict[str, Any]:
    """Return the section's settings that differ from their defaults: the named ones, or all.

    Defaults are left out so that a setting added by a later release makes no table stale.
    """
    return section.model_dump(mode="json", include=set(names) or None, exclude_defaults=True)


def file_hashes(files: Iterable[DataFile]) -> list[dict[str, str]]:
    return [{"path": file.name, "sha256": file.fingerprint()} for file in files]


def method_versions(experiment: Experiment) -> dict[str, int]:
    return {method.name: method.version for method in known_methods(experiment.method_names)}


def generation_settings(experiment: Experiment) -> dict[str, Any]:
    """Return all that decides what the answering model is asked, and how it replies."""
    if not experiment.model:
        return {}
    calls = [ANSWER, *(call for method in known_methods(experiment.method_names) for call in method.calls)]
    return {
        "model": experiment.model.identity(),
        "methods": method_versions(experiment),
        "prompts": {name: template_text(name) for call in calls for name in call.templates},
        "task": non_defaults(experiment.dataset.task, "prompt", "examples", "max_tokens"),
        "sampling": experiment.project.settings.sampling.model_dump(),
    }


def judge_settings(experiment: Experiment) -> dict[str, Any]:
    """Return all that decides how an answer is judged."""
    judge = experiment.judge
    described = judge.model_dump(exclude={"model"}, exclude_defaults=True)
    if isinstance(judge.model, Model):
        described |= {"model": judge.model.identity(), "prompt": by_model.PROMPT}
    if judge.kind and judge.is_custom:
        described["version"] = find_judge(judge.kind).version
    if judge.database:
        hashes = [digest_file(path) for path in database_files(judge.database)]
        described["database"] = [experiment.dataset.judge.database, hashes]
    if judge.kind == "nli":
        described["model"] = experiment.project.settings.nli
    if judge.second == "nli":
        described["nli"] = experiment.project.settings.nli
    if "nli" in (judge.kind, judge.second):
        described |= non_defaults(experiment.project.settings, "nli_precision", "multilingual_nli")
    return {"judge": described | non_defaults(experiment.dataset.task, "declining")}
