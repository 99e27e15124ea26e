"""`calibrant predict`: a file of new rows, with the champion's probability and decision added."""

from contextlib import closing
from pathlib import Path

import polars as pl

from calibrant._internal.files import atomic_write
from calibrant.calibration.inputs import Inputs
from calibrant.claims.signals import ClaimModels
from calibrant.cli.display import print_status
from calibrant.cli.output import find_writer
from calibrant.config import Dataset, Model
from calibrant.config.cascades import PERSON
from calibrant.config.project import Project
from calibrant.datasets.files import read_sheet
from calibrant.datasets.layout import FIELDS, SCORE_PREFIX, expected_headers
from calibrant.datasets.reading import read_dataset, with_row_number_ids
from calibrant.doubt.job import ADAPTER
from calibrant.engines.model_pool import ModelPool
from calibrant.engines.protocol import Ask
from calibrant.errors import CalibrantError
from calibrant.scoring.doubt import reading_model
from calibrant.scoring.grading import JUDGE_METHOD
from calibrant.serving.calibrator import open_cascade, require_champion
from calibrant.serving.predictor import NewRows, Predictor
from calibrant.steps.experiments import Experiment, list_experiments
from calibrant.store.warehouse import Warehouse


def predict(
    project: Project, name: str, file: Path, output: Path, form: str | None, reasons: bool, hedge: bool
) -> None:
    write = find_writer(output)
    if not (file.is_file() or form):
        raise CalibrantError(f"There is no file {file}. Check the path.")
    if output.resolve() == file.resolve():
        raise CalibrantError(f"{output} is the input. Give --output another name.")
    with closing(ModelPool(project)) as model_pool:
        if name not in project.settings.cascades:
            rows, version = _predict_experiment(project, model_pool, name, file, form, reasons, hedge)
        elif form or reasons or hedge:
            raise CalibrantError("--format, --explain and --hedge are for an experiment, and not for a cascade.")
        else:
            rows, version = _predict_cascade(project, model_pool, name, file)
    with atomic_write(output) as draft:
        write(rows, draft)
    escalated, waiting = ((rows["decision"] == decision).sum() for decision in ("escalate", "ask"))
    print_status(f"Wrote {rows.height:,} rows to {output} with version {version}: {escalated:,} to escalate.")
    if waiting:
        print_status(f"{waiting:,} wait for a stage that has no model here. Add its answers in a column of its name.")


def _predict_experiment(
    project: Project, model_pool: ModelPool, name: str, file: Path, form: str | None, reasons: bool, hedge: bool
) -> tuple[pl.DataFrame, int]:
    champion = require_champion(Warehouse(project.warehouse_path), name)
    inputs = champion.inputs
    table, new = _read_format(file, inputs.dataset, form) if form else _read_table(file, inputs.dataset)
    if "category" in inputs.fields and "category" not in new.fields:
        # New questions are seldom sorted yet, and a person is there to read this.
        print_status(f"{file} has no category, which the calibrator would use. It counts as unknown.")
        new = new._replace(fields=[*new.fields, "category"])

    def ask_of(model: Model | str | None) -> Ask | None:
        return model_pool.client(_configured_model(project, model)).ask if model else None

    experiment = list_experiments(project).experiments.get(name)
    opinion_models = {
        opinion: (model, model_pool.client(model).ask)
        for opinion in champion.probability_model.opinion_names
        if experiment and (model := experiment.opinion_model(opinion))
    }
    predictor = Predictor(champion, model_pool.cache)
    answering_model = _model(experiment, inputs.model)
    results = predictor.predict(
        new,
        ask_of(answering_model),
        reasons,
        ask_of(inputs.dataset.judge.model if SCORE_PREFIX + JUDGE_METHOD.name in inputs.all_fields else None),
        ClaimModels(ask_of(inputs.dataset.claims.splitter), ask_of(inputs.dataset.claims.judge)),
        opinion_models,
        _ask_adapter(project, model_pool, name, inputs, answering_model),
    )
    added = list(predictor.results(reasons))
    if hedge:
        from calibrant.hedging.rewriting import HEDGED_SCHEMA, hedge_predictions
        from calibrant.steps.hedger import Hedger

        hedger = Hedger(project, model_pool)
        lexicon, _ = hedger.fit_lexicon(hedger.rate_hedges())
        results = hedge_predictions(results, new.examples, hedger.rewriter(lexicon, inputs.dataset.task))
        added += HEDGED_SCHEMA
    rows = table[results["row"]]
    if "answer" not in new.fields:
        rows = rows.with_columns(results["answer"].alias("model_answer" if "answer" in rows else "answer"))
    return _beside(rows, results.select(added), file), champion.version


def _ask_adapter(project: Project, model_pool: ModelPool, name: str, inputs: Inputs, model: Model | None) -> Ask | None:
    """Return a way to ask the adapter whose score the champion reads, if it reads one and that is still stored."""
    if not (model and inputs.adapter):
        return None
    folder = Warehouse(project.warehouse_path).training_jobs(name) / inputs.adapter / ADAPTER
    return model_pool.client(reading_model(model), folder).ask if folder.exists() else None


def _predict_cascade(project: Project, model_pool: ModelPool, name: str, file: Path) -> tuple[pl.DataFrame, int]:
    warehouse = Warehouse(project.warehouse_path)
    if not (cascade := open_cascade(warehouse, name, model_pool.cache)):
        raise CalibrantError(f"The cascade {name} is not fitted yet. `calibrant run {name}` fits it, or says why not.")
    experiments = list_experiments(project).experiments
    asks, adapter_asks = {}, {}
    for stage in (stage for stage in cascade.stages if stage != PERSON):
        inputs = require_champion(warehouse, stage).inputs
        if model := _model(experiments.get(stage), inputs.model):
            asks[stage] = model_pool.client(model).ask
            adapter_asks[stage] = _ask_adapter(project, model_pool, stage, inputs, model)
    sheet = read_sheet(file, str(file), FIELDS)
    if sheet.rows.is_empty():
        raise CalibrantError(f"{file} has a header but no rows.")
    results = cascade.run(sheet, asks, adapter_asks)
    return _beside(sheet.rows.select(sheet.headers), results, file), cascade.version


def _beside(rows: pl.DataFrame, results: pl.DataFrame, file: Path) -> pl.DataFrame:
    if replaced := [header for header in rows.columns if header in results]:
        print_status(f"The output has new values for {' and '.join(replaced)}, in place of those in {file}.")
    return rows.drop(replaced).hstack(results)


def _read_table(file: Path, dataset: Dataset) -> tuple[pl.DataFrame, NewRows]:
    sheet = read_sheet(file, str(file), expected_headers(dataset))
    if sheet.rows.is_empty():
        raise CalibrantError(f"{file} has a header but no rows.")
    return sheet.rows.select(sheet.headers), NewRows.read(sheet, dataset)


def _read_format(file: Path, fitted_on: Dataset, form: str) -> tuple[pl.DataFrame, NewRows]:
    dataset = Dataset.model_validate({"path": str(file), "format": form, "task": fitted_on.task})
    examples = read_dataset(Path.cwd(), dataset, test_share=0).examples
    fields = ["question", "context", "options", "category"]
    fields += [field for field in ("completion", "samples") if examples[f"recorded_{field}"].count()]
    fields += [SCORE_PREFIX + name for name in examples["recorded_scores"].map.keys().explode().drop_nulls().unique()]
    shown = [pl.col("example_id").alias("id"), pl.col("question")]
    if "completion" not in fields and examples["recorded_answer"].count():
        fields.append("answer")
        shown.append(pl.col("recorded_answer").alias("answer"))
    return examples.select(shown), NewRows(str(file), with_row_number_ids(examples), fields)


def _configured_model(project: Project, model: Model | str) -> Model:
    if isinstance(model, str) and model not in project.settings.models:
        raise CalibrantError(f"The calibrator was fitted with the model {model}, which is no longer under models.")
    return project.settings.resolve_model(model)


def _model(experiment: Experiment | None, fitted_on: Model | None) -> Model | None:
    """Return the model that the champion was fitted on, with today's speed settings if it is still configured."""
    current = experiment.model if experiment else None
    return current if current and fitted_on and current.identity() == fitted_on.identity() else fitted_on
