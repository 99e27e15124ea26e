"""Take new rows through the same steps as a calibrator's training rows, and apply the calibrator."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import polars as pl

from calibrant.answers.extraction import extract_answers
from calibrant.answers.kinds import KINDS
from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.deciding import decide
from calibrant.calibration.explaining import REASONS, explain
from calibrant.calibration.new_rows import NewRows
from calibrant.calibration.rows import Rows
from calibrant.datasets.formats import with_judge_of_format
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.engines.encoder import Encoder
from calibrant.engines.nli import NliModel
from calibrant.engines.protocol import Cache
from calibrant.errors import CalibrantError
from calibrant.scoring.batch import ADAPTED, ANSWERER, JUDGE, Batch, LanguageModel, Models, Spec
from calibrant.scoring.grading import JUDGE_METHOD
from calibrant.scoring.path import follow
from calibrant.scoring.registry import CROSS_FITTED_METHODS, known_methods
from calibrant.scoring.selection import Selection, select_methods
from calibrant.tables import ANSWER_KEY, ANSWERS, CONFIDENCES, EMBEDDINGS, EXAMPLES, GENERATIONS, SCORES, TEXT
from calibrant.tables.frames import join_by_example

RESULT_COLUMNS = ("probability", "decision", "unfamiliar", "missing_scores", "decision_reason", "percentile")
GRADED_COLUMNS = ("probability_partly_right", "probability_wrong")
FEW_ROWS = 64
Roles = Mapping[str, LanguageModel]  # the language models that may supply what a row lacks


class Predictor:
    def __init__(self, fitted: CalibratorVersion, cache: Cache | None = None) -> None:
        self._fitted = fitted
        self._cache = cache
        inputs = fitted.inputs
        self.nli_model = NliModel(inputs.nli, cache, None, inputs.nli_precision, inputs.multilingual_nli)

    def load_models(self) -> None:
        """Load the encoder, and the NLI model if rows will need it, so that the first request does not wait."""
        _ = self._encoder
        if self._fitted.inputs.reads_nli:
            self.nli_model.compute([("It loads.", "It loads.")])

    def results(self, reasons: bool) -> dict[str, Any]:
        """Return the schema of the columns of `predict` that are meant for the user."""
        names = [*RESULT_COLUMNS, *(GRADED_COLUMNS if self._fitted.probability_model.grader else ())]
        schema: dict[str, Any] = {name: CONFIDENCES.schema[name] for name in names}
        schema |= {name: ANSWERS.schema[name] for name in KINDS[self._fitted.inputs.kind].results}
        for stage in self._fitted.probability_model.stages:
            schema |= stage.result_schema(reasons)
        return schema | (REASONS if reasons else {})

    def predict(self, parts: Sequence[NewRows], roles: Roles | None = None, reasons: bool = False) -> pl.DataFrame:
        """Return, for each answer to the rows and in their order, its `row` from 0, the `answer`, and the results."""
        models = Models(self._encoder, self.nli_model, roles or {})
        if models.ask(ANSWERER):
            parts = [each for part in parts for each in self._by_sources(part)]
        selections = [self._check(part, models) for part in parts]
        results = [self._predict(*each, models, reasons) for each in zip(parts, selections, strict=True)]
        row = pl.col("example_id").rank("dense").cast(pl.Int64) - 1
        return pl.concat(results, how="vertical_relaxed").sort(ANSWER_KEY).with_columns(row=row)

    def _by_sources(self, new: NewRows) -> list[NewRows]:
        """Set apart the rows that lack a score's source, since the model is asked for it only if no row has it."""
        methods = known_methods(self._fitted.inputs.methods)
        has_source = {f"has {method.name}": method.source.is_present for method in methods if method.source}
        if not has_source:
            return [new]
        parts = new.examples.with_columns(**has_source).partition_by(*has_source, include_key=False)
        return [new._replace(examples=examples) for examples in parts]

    def _check(self, new: NewRows, models: Models) -> Selection:
        """Return where the rows' scores are to come from. Raise if an input is absent, and no model can supply it."""
        inputs = self._fitted.inputs
        selection = select_methods(new.examples, list(inputs.methods), inputs.model if models.ask(ANSWERER) else None)
        if absent := self._absent(new, selection, models):
            raise new.sheet.lacks(f"{', '.join(absent)}. A row needs: {', '.join(inputs.required)}.")
        if changed := [name for name in inputs.changed_methods() if name not in selection.recorded]:
            raise CalibrantError(
                f"The calibrator was fitted on version {inputs.method_versions[changed[0]]} of {changed[0]}, "
                "and another is installed. Install that version, or fit again with `calibrant run`."
            )
        if inputs.own_embeddings:
            length = len(inputs.sample_embedding[1])
            own_length = pl.col("recorded_embedding").list.len()
            problem = f"the calibrator needs embeddings of length {length}, and these have {{!s}}."
            new.refuse(own_length != length, problem, own_length.cast(TEXT))
        for stage in self._fitted.probability_model.stages:
            stage.check(new, inputs, models)
        return selection

    def _predict(self, new: NewRows, selection: Selection, models: Models, reasons: bool) -> pl.DataFrame:
        fitted, inputs, stages = self._fitted, self._fitted.inputs, self._fitted.probability_model.stages
        spec = Spec(
            with_judge_of_format(inputs.dataset), inputs.sampling, selection, not inputs.splits_lists, grades=True
        )
        batch = follow(new.examples, spec, models)
        self._embed_meanwhile(batch)
        rows = Rows.read(batch.read, with_adapter=True)
        for stage in stages:
            rows = stage.gather(rows, batch, fitted)

        results = join_by_example(batch.read(ANSWERS), new.examples.select("example_id", "system", "kind", "group_id"))
        scores = [pl.Series(name, rows.number(name)) for name in (SCORE_PREFIX + each for each in inputs.methods)]
        results = results.join(fitted.predict(rows).hstack(scores), on=ANSWER_KEY, how="left").with_columns(
            self._decision
        )
        for stage in stages:
            results = stage.add_results(results, rows, batch, fitted, reasons)
        if reasons:
            results = results.join(explain(fitted, rows, new.as_given(rows, inputs.dataset)), on=ANSWER_KEY, how="left")
        if inputs.splits_lists and new.examples["recorded_answer"].count():
            whole = extract_answers(batch.read(EXAMPLES), batch.read(GENERATIONS), whole=True)
            return _weakest_items(results.sort(ANSWER_KEY), whole)
        return results

    def _embed_meanwhile(self, batch: Batch) -> None:
        """For a few rows, have a thread embed them while they are scored. The cache is for one thread alone."""
        if self._cache or self._fitted.inputs.own_embeddings or batch.read(EXAMPLES).height > FEW_ROWS:
            return
        with ThreadPoolExecutor(1) as thread:  # one that was kept would not survive a service's fork
            embedded = thread.submit(batch.read, EMBEDDINGS)
            batch.read(SCORES)
            embedded.result()

    def _absent(self, new: NewRows, selection: Selection, models: Models) -> list[str]:
        """Return the required columns that the rows lack. A score's column is not needed if it can be computed."""
        inputs, given = self._fitted.inputs, set(new.fields)
        if models.ask(JUDGE):
            given.add(SCORE_PREFIX + JUDGE_METHOD.name)
        if models.ask(ADAPTED):
            given |= {SCORE_PREFIX + name for name in CROSS_FITTED_METHODS}
        if models.ask(ANSWERER) or given & {"completion", "probabilities"}:
            given.add("answer")
        if "completion" in given:
            given.add("reply")
        computed = {method.name for method in selection.computed}
        computed |= {m.name for m in known_methods(inputs.methods) if m.source and m.source.field in new.fields}
        computed |= set(self._fitted.decisions.escalate_if_missing)  # such a row is escalated instead
        lacking = [
            field
            for method, field in inputs.methods.items()
            if method not in computed and not given & {field, f"score_{method}"}
        ]
        fields = [*inputs.fields, "answer"] if "completion" in inputs.optional else inputs.fields
        missing = dict.fromkeys([*(field for field in fields if field not in given), *lacking])
        return [field for field in missing if field not in inputs.optional]

    @cached_property
    def _decision(self) -> list[pl.Expr]:
        return decide(self._fitted)

    @cached_property
    def _encoder(self) -> Encoder:
        """The encoder, checked once against a sample text, since its name may now point to other weights."""
        inputs = self._fitted.inputs
        if not (inputs.own_embeddings or inputs.encodes_like_before(Encoder(inputs.encoder).encode)):
            raise CalibrantError(
                f"The encoder {inputs.encoder} has changed since the calibrator was fitted. Restore its weights, "
                "or fit again with the new ones under another name."
            )
        return Encoder(inputs.encoder, self._cache)


def _weakest_items(results: pl.DataFrame, whole_answers: pl.DataFrame) -> pl.DataFrame:
    """Return one result for each list of answers that was given: that of its least likely item."""
    weakest = results.sort("probability", "percentile", maintain_order=True).unique("example_id", keep="first")
    return weakest.update(whole_answers.select(*ANSWER_KEY, "answer"), on="example_id")
