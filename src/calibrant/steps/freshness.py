"""What each table rests on, and so whether it is stale. Dagster cannot tell that for partitions."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from calibrant import tables
from calibrant._internal.hashing import digest_file
from calibrant.config import Model, Section
from calibrant.datasets.reading import all_files
from calibrant.datasets.sources import Source, find_files
from calibrant.errors import CalibrantError
from calibrant.judging import by_model
from calibrant.scoring.answering import ANSWER
from calibrant.scoring.prompts import template_text
from calibrant.scoring.registry import known_methods
from calibrant.steps.experiments import Experiment
from calibrant.steps.training import find_adapter
from calibrant.store.warehouse import Recipe, Warehouse, Write
from calibrant.tables import PIPELINE, TABLES, Table

# Raise a table's number when a change to the code changes its content, so that users' copies are rebuilt.
CODE_VERSIONS = dict.fromkeys(TABLES.values(), 1) | {
    tables.EXAMPLES: 4,
    tables.GENERATIONS: 2,
    tables.ANSWERS: 2,
    tables.LABEL_SCORES: 2,
    tables.SCORES: 2,
}


def recipe_for(table: Table, experiment: Experiment, writes: Mapping[str, Write]) -> Recipe:
    if missing := [source.name for source in table.inputs if source.name not in writes]:
        raise CalibrantError(f"{table.name} needs {', '.join(missing)}. Materialise the upstream assets too.")
    settings = SETTINGS[table](experiment) if table in SETTINGS else {}
    read = (source.name for source in (*table.inputs, *table.follows))
    fingerprints = {name: writes[name].fingerprint for name in read if name in writes}
    return Recipe(fingerprints, {**settings, "code_version": CODE_VERSIONS[table]})


def stale_tables(experiment: Experiment, warehouse: Warehouse) -> dict[str, str]:
    """Why each stale table is stale, in the order of the pipeline."""
    writes = warehouse.current(experiment.name)
    stale: dict[str, str] = {}
    for table in PIPELINE:
        if table.name not in writes:
            stale[table.name] = "not built"
        elif waiting := [source.name for source in table.inputs if source.name in stale]:
            stale[table.name] = f"{waiting[0]} is stale"
        elif changed := changes(writes[table.name].recipe, recipe_for(table, experiment, writes)):
            stale[table.name] = f"{', '.join(changed)} changed"
    return stale


def changes(before: Recipe, now: Recipe) -> list[str]:
    """The names of the inputs and settings that differ."""
    old, new = ({**recipe.input_fingerprints, **recipe.settings} for recipe in (before, now))
    return [name for name in old | new if old.get(name) != new.get(name)]


def _chosen(section: Section, *names: str) -> dict[str, Any]:
    """Defaults stay out, so that a setting that a later release adds makes nothing stale."""
    return section.model_dump(mode="json", include=set(names) or None, exclude_defaults=True)


def _examples(experiment: Experiment) -> dict[str, Any]:
    root, dataset = experiment.project.root, experiment.dataset
    return {
        "files": _described(all_files(root, dataset)),
        **dataset.model_dump(
            mode="json",
            exclude={"path", "task", "judge", "models", "methods", "decisions", "recency", "adapter", "platt_from"},
            exclude_defaults=True,
        ),
        "task": _chosen(dataset.task, "kind", "instruction", "labels"),
        "rubric": [[*entry] for entry in (dataset.task.rubric or {}).items()],  # in its own order
        "test_share": experiment.project.settings.test_share,
        "holdout_share": experiment.holdout_share,
    }


def _generations(experiment: Experiment) -> dict[str, Any]:
    if not experiment.model:
        return {}
    calls = [ANSWER, *(call for method in known_methods(experiment.method_names) for call in method.calls)]
    return {
        "model": experiment.model.identity(),
        "methods": _versions(experiment),
        "prompts": {name: template_text(name) for call in calls for name in call.templates},
        "task": _chosen(experiment.dataset.task, "prompt", "examples", "max_tokens"),
        "sampling": experiment.project.settings.sampling.model_dump(),
    }


def _answers(experiment: Experiment) -> dict[str, Any]:
    judge = experiment.judge
    described = judge.model_dump(exclude={"model"}, exclude_defaults=True)
    if isinstance(judge.model, Model):
        described |= {"model": judge.model.identity(), "prompt": by_model.PROMPT}
    if judge.kind == "nli":
        described["model"] = experiment.project.settings.nli
    if judge.second == "nli":
        described["nli"] = experiment.project.settings.nli
    return {"judge": described}


def _arrivals(experiment: Experiment) -> dict[str, Any]:
    """It must tell labels that a new judge gave from those that the data changed."""
    return {"judging": {**_answers(experiment), "code_version": CODE_VERSIONS[tables.ANSWERS]}}


def _scores(experiment: Experiment) -> dict[str, Any]:
    return {
        "methods": _versions(experiment),
        **_chosen(experiment.dataset, "scores"),
        **_chosen(experiment.project.settings, "encoder", "nli"),
        **_answers(experiment),  # some methods' own predictions are judged
    }


def _versions(experiment: Experiment) -> dict[str, int]:
    return {method.name: method.version for method in known_methods(experiment.method_names)}


def _calibrators(experiment: Experiment) -> dict[str, Any]:
    settings = experiment.project.settings
    return {
        "calibration": settings.calibration.model_dump(),
        "decisions": experiment.decisions.model_dump(),
        "methods": _versions(experiment),
        "seed": settings.seed,
        **_chosen(experiment.dataset, "columns", "scores", "list_separator"),
        **_generations(experiment),  # another model makes the champion stale, even if it gives the same replies
        **_chosen(experiment.recency),
        **_chosen(settings.nightly, "min_new_labels"),
    }


def _ppo_runs(experiment: Experiment) -> dict[str, Any]:
    model = experiment.model
    return {
        "model": model and model.identity(),
        "prompts": {"doubt": template_text("doubt")},
        "doubt": experiment.project.settings.doubt.model_dump(exclude={"launch", "ray_address", "cron", "scheduled"}),
    }


def _doubt_scores(experiment: Experiment) -> dict[str, Any]:
    adapter, note = find_adapter(experiment)
    if not adapter:
        return {"note": note}
    return {
        "adapter": adapter.folder.relative_to(experiment.project.warehouse_path).as_posix(),
        "model": adapter.model.identity(),
        "prompts": {"doubt": template_text("doubt")},
        "task": _chosen(experiment.dataset.task, "prompt", "examples"),
    }


def _hedging(*names: str) -> Callable[[Experiment], dict[str, Any]]:
    def settings(experiment: Experiment) -> dict[str, Any]:
        from calibrant.hedging.prompts import TEMPLATES  # these are built only on request
        from calibrant.steps.hedging import borrowed_scalings

        project, hedging = experiment.project, experiment.project.settings.hedging
        chosen = _chosen(hedging, *names)
        for key, models in {"raters": hedging.raters, "editor": [hedging.editor] if hedging.editor else []}.items():
            if key in chosen:
                chosen |= {
                    key: [project.settings.resolve_model(model).identity() for model in models],
                    "prompts": TEMPLATES,
                }
        if "hedges" in chosen:
            chosen["files"] = _described(find_files(project.root, chosen["hedges"]))
        if "platt" in names and experiment.dataset.platt_from:
            chosen |= {"platt_from": experiment.dataset.platt_from, "borrowed": borrowed_scalings(experiment)}
        return chosen

    return settings


def _described(files: Iterable[Source]) -> list[dict[str, str]]:
    return [{"path": name, "sha256": digest_file(path)} for path, name in files]


SETTINGS: dict[Table, Callable[[Experiment], dict[str, Any]]] = {
    tables.EXAMPLES: _examples,
    tables.GENERATIONS: _generations,
    tables.ANSWERS: _answers,
    tables.SCORES: _scores,
    tables.ARRIVALS: _arrivals,
    tables.EMBEDDINGS: lambda experiment: {"encoder": experiment.project.settings.encoder},
    tables.NEIGHBOR_FEATURES: lambda experiment: {
        "neighbors": experiment.project.settings.calibration.neighbors,
        **_chosen(experiment.recency),
    },
    tables.CALIBRATORS: _calibrators,
    tables.PPO_RUNS: _ppo_runs,
    tables.DOUBT_SCORES: _doubt_scores,
    tables.HEDGE_RATINGS: _hedging("raters", "ratings", "lexicon", "sentences", "hedges"),
    tables.HEDGE_LEXICON: _hedging("lexicon", "hedges"),
    tables.BETAS: _hedging("signal", "compare", "platt", "raters", "ratings"),
    tables.REWRITES: _hedging(
        "signal", "raters", "ratings", "editor", "strategies", "tolerance", "attempts", "people_only"
    ),
    tables.METRICS: lambda experiment: {"seed": experiment.project.settings.seed},
}
