"""`calibrant predict`: a file of new rows, with the champion's probability and decision added."""

from contextlib import closing
from pathlib import Path

import polars as pl

from calibrant._internal.files import atomic_write
from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.erasing import with_text
from calibrant.calibration.inputs import Inputs
from calibrant.calibration.new_rows import UNKNOWN_CATEGORY, NewRows, all_examples, read_sheet_for
from calibrant.calibration.predictor import Predictor, Roles
from calibrant.cli.display import print_status
from calibrant.cli.output import find_writer
from calibrant.config import Dataset
from calibrant.config.cascades import PERSON
from calibrant.config.datasets import known_encoding
from calibrant.config.project import Project
from calibrant.datasets.files import read_sheet, read_table
from calibrant.datasets.layout import FIELDS, KIND_FIELDS, SCORE_PREFIX
from calibrant.datasets.reading import read_dataset, with_row_number_ids
from calibrant.datasets.sheet import ROW, Sheet
from calibrant.datasets.sources import DataFile
from calibrant.doubt.job import ADAPTER
from calibrant.doubt.methods import reading_model
from calibrant.engines.model_pool import ModelPool
from calibrant.errors import CalibrantError
from calibrant.scoring.batch import ADAPTED, ANSWERER, LanguageModel, by_role
from calibrant.serving.calibrator import open_cascade, require_champion
from calibrant.serving.roles import models_of
from calibrant.steps.experiments import list_experiments
from calibrant.store.warehouse import Warehouse


def predict(
    project: Project,
    name: str,
    file: Path,
    output: Path,
    form: str | None,
    reasons: bool,
    hedge: bool,
    encoding: str | None,
) -> None:
    write = find_writer(output)
    if not (file.is_file() or form):
        raise CalibrantError(f"There is no file {file}. Check the path.")
    if output.resolve() == file.resolve():
        raise CalibrantError(f"{output} is the input. Give --output another name.")
    source = DataFile(file, str(file), encoding=_encoding(project, name, file, encoding))
    with closing(ModelPool(project)) as model_pool:
        if name not in project.settings.cascades:
            rows, version = _predict_experiment(project, model_pool, name, source, form, reasons, hedge)
        elif form or reasons or hedge:
            raise CalibrantError("--format, --explain and --hedge are for an experiment, and not for a cascade.")
        else:
            rows, version = _predict_cascade(project, model_pool, name, source)
    with atomic_write(output) as draft:
        write(rows, draft)
    escalated, waiting = ((rows["decision"] == decision).sum() for decision in ("escalate", "ask"))
    print_status(f"Wrote {rows.height:,} rows to {output} with version {version}: {escalated:,} to escalate.")
    if waiting:
        print_status(f"{waiting:,} wait for a stage that has no model here. Add its answers in a column of its name.")


def _encoding(project: Project, name: str, file: Path, given: str | None) -> str | None:
    """Return the encoding that was given, or else the one that the settings of the experiment's dataset name."""
    settings = project.settings
    experiment = settings.cascades[name].stages[0] if name in settings.cascades else name
    dataset = settings.datasets.get(experiment) or settings.datasets.get(experiment.rpartition("__")[0])
    if not given:
        return dataset.encoding_of(str(file)) if dataset else None
    try:
        return known_encoding(given)
    except ValueError as error:
        raise CalibrantError(f"--encoding: {error}") from error


def _predict_experiment(
    project: Project, model_pool: ModelPool, name: str, file: DataFile, form: str | None, reasons: bool, hedge: bool
) -> tuple[pl.DataFrame, int]:
    warehouse = Warehouse(project.warehouse_path)
    champion = require_champion(warehouse, name)
    inputs = champion.inputs
    table, parts = _read_format(file, inputs, form) if form else _read_table(file, inputs)
    if "category" in inputs.required and any("category" not in part.fields for part in parts):
        # New questions are seldom sorted yet, and a person is there to read this.
        print_status(f"{file.name} has no category, which the calibrator would use. It counts as unknown.")
        parts = [part if "category" in part.fields else _with_unknown_category(part) for part in parts]

    predictor = Predictor(with_text(champion, warehouse, name) if reasons else champion, model_pool.cache)
    results = predictor.predict(parts, _language_models(project, model_pool, name, champion), reasons)
    added = list(predictor.results(reasons))
    if hedge:
        from calibrant.hedging.hedger import Hedger
        from calibrant.hedging.rewriting import hedge_predictions
        from calibrant.hedging.tables import HEDGED_SCHEMA

        hedger = Hedger(project, model_pool)
        lexicon, _ = hedger.fit_lexicon(hedger.rate_hedges())
        results = hedge_predictions(results, all_examples(parts), hedger.rewriter(lexicon, inputs.dataset.task))
        added += HEDGED_SCHEMA
    rows = table[results["row"]]
    if any("answer" not in part.fields for part in parts):
        rows = rows.with_columns(results["answer"].alias("model_answer" if "answer" in rows else "answer"))
    return _beside(rows, results.select(added), file), champion.version


def _with_unknown_category(new: NewRows) -> NewRows:
    examples = new.examples.with_columns(category=pl.lit(UNKNOWN_CATEGORY))
    return new._replace(examples=examples, fields=[*new.fields, "category"])


def _language_models(
    project: Project, model_pool: ModelPool, name: str, champion: CalibratorVersion, with_opinions: bool = True
) -> Roles:
    """Return the models that gave the champion's training rows their answers, scores, claims and opinions."""
    experiment = list_experiments(project).experiments.get(name)
    models = models_of(champion, project.settings.models, experiment, with_opinions)
    inputs, answerer, roles = champion.inputs, models.get(ANSWERER), by_role(model_pool, models)
    folder = Warehouse(project.warehouse_path).training_jobs(name) / (inputs.adapter or "") / ADAPTER
    if answerer and inputs.adapter and folder.exists():
        roles[ADAPTED] = LanguageModel(answerer, model_pool.client(reading_model(answerer), folder).ask)
    return roles


def _predict_cascade(project: Project, model_pool: ModelPool, name: str, file: DataFile) -> tuple[pl.DataFrame, int]:
    warehouse = Warehouse(project.warehouse_path)
    if not (cascade := open_cascade(warehouse, name, model_pool.cache)):
        raise CalibrantError(f"The cascade {name} is not fitted yet. `calibrant run {name}` fits it, or says why not.")
    models = {
        # A cascade reads each stage's probability without second opinions.
        stage: _language_models(project, model_pool, stage, require_champion(warehouse, stage), with_opinions=False)
        for stage in cascade.stages
        if stage != PERSON
    }
    sheet = read_sheet(file, FIELDS)
    if sheet.rows.is_empty():
        raise CalibrantError(f"{file.name} has a header but no rows.")
    results = cascade.run(sheet, models)
    return _beside(sheet.rows.select(sheet.headers), results, file), cascade.version


def _beside(rows: pl.DataFrame, results: pl.DataFrame, file: DataFile) -> pl.DataFrame:
    if replaced := [header for header in rows.columns if header in results]:
        print_status(f"The output has new values for {' and '.join(replaced)}, in place of those in {file.name}.")
    return rows.drop(replaced).hstack(results)


def _read_table(file: DataFile, inputs: Inputs) -> tuple[pl.DataFrame, list[NewRows]]:
    sheet = read_table(file, inputs.dataset)
    if sheet.rows.is_empty():
        raise CalibrantError(f"{file.name} has a header but no rows.")
    return sheet.rows.select(sheet.headers), read_sheet_for(sheet, inputs)


def _read_format(file: DataFile, inputs: Inputs, form: str) -> tuple[pl.DataFrame, list[NewRows]]:
    dataset = Dataset(path=file.name, format=form, encoding=file.encoding, task=inputs.dataset.task)
    examples = read_dataset(Path.cwd(), dataset, test_share=0).examples
    fields = ["question", "context", "options", "category"]
    fields += [field for field in ("completion", "samples") if examples[f"recorded_{field}"].count()]
    fields += [field for field in KIND_FIELDS if examples[field].count()]
    fields += [SCORE_PREFIX + name for name in examples["recorded_scores"].map.keys().explode().drop_nulls().unique()]
    shown = [pl.col("example_id").alias("id"), pl.col("question")]
    if "completion" not in fields and examples["recorded_answer"].count():
        fields.append("answer")
        shown.append(pl.col("recorded_answer").alias("answer"))
    table = examples.select(shown)
    sheet = Sheet.of(file.name, table)
    if not examples["category"].count():
        fields.remove("category")
    return table, [NewRows(sheet, with_row_number_ids(examples.with_columns(sheet.rows[ROW])), fields)]
