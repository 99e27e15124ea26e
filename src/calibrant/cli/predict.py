"""`calibrant predict`: a file of new rows, with the champion's probability and decision added."""

from contextlib import closing
from pathlib import Path

import polars as pl

from calibrant._internal.files import atomic_write
from calibrant.claims.signals import ClaimModels
from calibrant.cli.display import print_status
from calibrant.cli.output import find_writer
from calibrant.config import Dataset, Model
from calibrant.config.project import Project
from calibrant.datasets.files import read_sheet
from calibrant.datasets.layout import SCORE_PREFIX, expected_headers
from calibrant.datasets.reading import read_dataset, read_new_rows, with_row_number_ids
from calibrant.engines.model_pool import ModelPool
from calibrant.errors import CalibrantError
from calibrant.scoring.grading import JUDGE_METHOD
from calibrant.serving.calibrator import require_champion
from calibrant.serving.predictor import NewRows, Predictor
from calibrant.steps.experiments import list_experiments
from calibrant.store.warehouse import Warehouse


def predict(
    project: Project, name: str, file: Path, output: Path, form: str | None, reasons: bool, hedge: bool
) -> None:
    write = find_writer(output)
    if not (file.is_file() or form):
        raise CalibrantError(f"There is no file {file}. Check the path.")
    if output.resolve() == file.resolve():
        raise CalibrantError(f"{output} is the input. Give --output another name.")
    champion = require_champion(Warehouse(project.warehouse_path), name)
    inputs = champion.inputs
    table, new = _read_format(file, inputs.dataset, form) if form else _read_table(file, inputs.dataset)
    if "category" in inputs.fields and "category" not in new.fields:
        # New questions are seldom sorted yet, and a person is there to read this.
        print_status(f"{file} has no category, which the calibrator would use. It counts as unknown.")
        new = new._replace(fields=[*new.fields, "category"])
    with closing(ModelPool(project)) as model_pool:
        ask = model_pool.client(_model(project, name, inputs.model)).ask if inputs.model else None
        predictor = Predictor(champion, model_pool.cache)
        judge = inputs.dataset.judge.model if SCORE_PREFIX + JUDGE_METHOD.name in inputs.all_fields else None
        ask_judge = model_pool.client(_judge_model(project, judge)).ask if judge else None
        roles = (inputs.dataset.claims.splitter, inputs.dataset.claims.judge)
        claim_models = ClaimModels(
            *(model_pool.client(_judge_model(project, model)).ask if model else None for model in roles)
        )
        results = predictor.predict(new, ask, reasons, ask_judge, claim_models)
        added = list(predictor.results(reasons))
        if hedge:
            from calibrant.hedging.rewriting import HEDGED_SCHEMA, hedge_predictions
            from calibrant.steps.hedger import Hedger

            hedger = Hedger(project, model_pool)
            lexicon, _ = hedger.fit_lexicon(hedger.rate_hedges())
            results = hedge_predictions(results, new.examples, hedger.rewriter(lexicon, inputs.dataset.task))
            added += HEDGED_SCHEMA
    if replaced := [header for header in table.columns if header in added]:
        print_status(f"The output has new values for {' and '.join(replaced)}, in place of those in {file}.")
    rows = table.drop(replaced)[results["row"]]
    if "answer" not in new.fields:
        rows = rows.with_columns(results["answer"].alias("model_answer" if "answer" in rows else "answer"))
    with atomic_write(output) as draft:
        write(rows.hstack(results.select(added)), draft)
    escalated = results.select((pl.col("decision") == "escalate").sum()).item()
    print_status(f"Wrote {rows.height:,} rows to {output} with version {champion.version}: {escalated:,} to escalate.")


def _read_table(file: Path, dataset: Dataset) -> tuple[pl.DataFrame, NewRows]:
    sheet = read_sheet(file, str(file), expected_headers(dataset))
    if sheet.rows.is_empty():
        raise CalibrantError(f"{file} has a header but no rows.")
    return sheet.rows.select(sheet.headers), NewRows(sheet.name, *read_new_rows(sheet, dataset))


def _read_format(file: Path, fitted_on: Dataset, form: str) -> tuple[pl.DataFrame, NewRows]:
    dataset = Dataset.model_validate({"path": str(file), "format": form, "task": fitted_on.task})
    examples = read_dataset(Path.cwd(), dataset, test_share=0).examples
    fields = ["question", "context", "options", "category"]
    fields += ["completion"] if examples["recorded_completion"].count() else []
    return examples.select(pl.col("example_id").alias("id"), "question"), NewRows(
        str(file), with_row_number_ids(examples), fields
    )


def _judge_model(project: Project, judge: Model | str) -> Model:
    if isinstance(judge, str) and judge not in project.settings.models:
        raise CalibrantError(f"The calibrator was fitted with the model {judge}, which is no longer under models.")
    return project.settings.resolve_model(judge)


def _model(project: Project, name: str, fitted_on: Model) -> Model:
    """Return the model that the champion was fitted on, with today's speed settings if it is still configured."""
    experiment = list_experiments(project).experiments.get(name)
    current = experiment.model if experiment else None
    return current if current and current.identity() == fitted_on.identity() else fitted_on
