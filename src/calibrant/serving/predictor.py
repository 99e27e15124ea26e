"""Take new rows through the same steps as a calibrator's training rows, and apply the calibrator."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import polars as pl

from calibrant.calibration.calibrator import ALONE, CalibratorVersion
from calibrant.calibration.claim_predictions import predict_claims
from calibrant.calibration.explaining import REASONS, explain
from calibrant.calibration.opinion_value import worth_asking
from calibrant.calibration.rows import Rows, embed
from calibrant.claims.filtering import filter_answer
from calibrant.claims.signals import ClaimModels, read_claims
from calibrant.config import KINDS_WITH_CLAIMS, Dataset, Model
from calibrant.datasets.cells import Cells
from calibrant.datasets.layout import OPINION_PREFIX, SCORE_PREFIX, find_layout
from calibrant.datasets.paths import with_paths
from calibrant.datasets.reading import read_new_rows
from calibrant.datasets.sheet import Sheet
from calibrant.engines.encoder import Encoder
from calibrant.engines.nli import NliModel
from calibrant.engines.protocol import Ask, Cache
from calibrant.errors import CalibrantError
from calibrant.judging.extraction import extract_answers
from calibrant.opinions.gathering import ask_opinions, beside_answers, recorded_opinions
from calibrant.scoring import doubt, semantic
from calibrant.scoring.generation import generate
from calibrant.scoring.grading import JUDGE_METHOD, grade_answers
from calibrant.scoring.label_scores import read_label_scores
from calibrant.scoring.method import MethodInputs
from calibrant.scoring.registry import known_methods
from calibrant.scoring.scores import score_answers, to_score_rows
from calibrant.scoring.selection import Selection, select_methods
from calibrant.tables import ANSWER_KEY, CLAIM_SIGNALS, CLAIMS, CONFIDENCES, FLAG, TEXT, VECTOR
from calibrant.tables.joining import join_by_example

RESULT_COLUMNS = ("probability", "decision", "unfamiliar", "missing_scores")
GRADED_COLUMNS = ("probability_partly_right", "probability_wrong")
FEW_ROWS = 64
NLI_METHODS = {"grounding_nli", "sample_support_nli", *(method.name for method in semantic.METHODS)}
CLAIM_COLUMNS = ("claim_index", "field", "text", "start", "end", "probability", "decision", "evidence")


class NewRows(NamedTuple):
    name: str  # what to call them in messages
    examples: pl.DataFrame  # with their row numbers as ids
    fields: list[str]  # the fields that their file or frame has
    sheet: Sheet | None = None  # as the user gave them

    @classmethod
    def read(cls, sheet: Sheet, dataset: Dataset) -> "NewRows":
        sheet = with_paths(sheet, dataset)
        return cls(sheet.name, *read_new_rows(sheet, dataset), sheet)

    def as_given(self, rows: Rows, dataset: Dataset) -> dict[str, list[str | None]]:
        """Return each field's cells for these rows, as they were written and before any scaling."""
        if not self.sheet:
            return {}
        places = rows.frame["example_id"].cast(pl.Int64)
        fields = find_layout(self.sheet.headers, dataset, self.name).fields
        return {
            field: Cells(self.sheet.rows, header).text().gather(places).to_list() for field, header in fields.items()
        }


class Predictor:
    def __init__(self, fitted: CalibratorVersion, cache: Cache | None = None) -> None:
        self._fitted = fitted
        self._cache = cache

    def load_models(self) -> None:
        """Load the encoder, and the NLI model if rows will need it, so that the first request does not wait."""
        inputs = self._fitted.inputs
        _ = self._encoder
        if any(name in NLI_METHODS and not field.startswith(SCORE_PREFIX) for name, field in inputs.methods.items()):
            NliModel(inputs.nli).relate([("It loads.", "It loads.")])

    def results(self, reasons: bool) -> dict[str, Any]:
        """Return the schema of the columns of `predict` that are meant for the user."""
        names = [*RESULT_COLUMNS, *(GRADED_COLUMNS if self._fitted.probability_model.grader else ())]
        schema: dict[str, Any] = {name: CONFIDENCES.schema[name] for name in names}
        if self._fitted.probability_model.opinions:
            schema |= {"missing_opinions": TEXT, "ask_opinion": FLAG}
        if self._has_claims:
            claim = {name: CLAIMS.schema[name] for name in CLAIM_COLUMNS}
            signals = {"signals": REASONS["signals"]} if reasons else {}
            schema |= {"claims": pl.List(pl.Struct(claim | signals)), "filtered": TEXT}
        return schema | (REASONS if reasons else {})

    def predict(
        self,
        new: NewRows,
        ask: Ask | None = None,
        reasons: bool = False,
        ask_judge: Ask | None = None,
        claim_models: ClaimModels | None = None,
        opinion_models: Mapping[str, tuple[Model, Ask]] | None = None,
        ask_adapter: Ask | None = None,
    ) -> pl.DataFrame:
        """Return, for each answer to the rows, its `row`, the `answer`, and the results.

        With `ask`, the model supplies the answers and the scores that the rows lack. With `ask_judge`, the
        judge grades them. The `opinion_models` are asked about the rows that lack their opinion, and are worth it.
        With `ask_adapter`, the trained model states its confidence.
        """
        fitted, inputs, examples = self._fitted, self._fitted.inputs, new.examples
        if not inputs.own_embeddings and examples["recorded_embedding"].count():
            examples = examples.with_columns(recorded_embedding=pl.lit(None, VECTOR))
        embeddings = self._start_embedding(examples)
        selection = select_methods(examples, list(inputs.methods), inputs.model if ask else None)
        is_to_grade = JUDGE_METHOD.name in inputs.methods and JUDGE_METHOD.name not in selection.recorded
        if ask_judge and is_to_grade:
            new = new._replace(fields=[*new.fields, SCORE_PREFIX + JUDGE_METHOD.name])
        if doubt.EXPECTED.name in selection.recorded:
            ask_adapter = None
        if ask_adapter:
            new = new._replace(fields=[*new.fields, SCORE_PREFIX + doubt.EXPECTED.name])
        if missing := self._missing(new, selection, can_answer=ask is not None):
            raise CalibrantError(f"{new.name} lacks {', '.join(missing)}. A row needs: {', '.join(inputs.required)}.")
        if changed := [name for name in inputs.changed_methods() if name not in selection.recorded]:
            raise CalibrantError(
                f"The calibrator was fitted on version {inputs.method_versions[changed[0]]} of {changed[0]}, "
                "and another is installed. Install that version, or fit again with `calibrant run`."
            )
        if problem := inputs.mismatch(examples, inputs.encoder):
            raise CalibrantError(f"{new.name} cannot be scored: {problem}")
        generations = generate(examples, selection.from_model, inputs.dataset.task, inputs.sampling, ask)
        answers = extract_answers(examples, generations, whole=True)
        nli_model = NliModel(inputs.nli, self._cache)
        label_scores = read_label_scores(examples, generations)
        answered = join_by_example(answers, examples)
        method_inputs = MethodInputs(answered, generations, label_scores, self._encoder, nli_model)
        claims = self._read_claims(new, method_inputs, selection, claim_models or ClaimModels())
        scores = score_answers(replace(method_inputs, claims=claims), selection, inputs.dataset, judge_runner=None)
        if ask_judge and is_to_grade:
            scores = scores.vstack(grade_answers(answered, inputs.dataset.judge.rubric, ask_judge))
        if ask_adapter:
            stated, _calls = doubt.read_doubt(answered.drop_nulls("answer"), inputs.dataset.task, ask_adapter)
            scores = scores.vstack(to_score_rows(stated[doubt.EXPECTED.name], doubt.EXPECTED, answered, generations))
        tables = (examples, answers, embeddings(), scores, generations, claims)
        rows = Rows.from_tables(*tables)
        if fitted.probability_model.opinions:
            rows = Rows.from_tables(*tables, self._gather_opinions(examples, rows, opinion_models or {}))
        results = answers.join(fitted.predict(rows), on=ANSWER_KEY, how="left")
        if fitted.probability_model.opinions:
            is_worth_it = worth_asking(fitted, results[ALONE]) & (results["status"] == "ok")
            results = results.with_columns(ask_opinion=pl.col("missing_opinions").is_not_null() & is_worth_it)
        if reasons:
            results = results.join(explain(fitted, rows, new.as_given(rows, inputs.dataset)), on=ANSWER_KEY, how="left")
        if self._has_claims:
            results = self._with_claims(results, rows, claims, reasons)
        results = join_by_example(results.sort(ANSWER_KEY), examples.select("example_id", "system"))
        return results.with_columns(self._decision, row=pl.col("example_id").cast(pl.Int64)).drop("system")

    def _start_embedding(self, examples: pl.DataFrame) -> Callable[[], pl.DataFrame]:
        """Return a function that gives the rows of `embeddings`. For a few rows, a thread computes them meanwhile."""
        work = partial(embed, examples, self._encoder.encode)
        if self._cache or self._fitted.inputs.own_embeddings or examples.height > FEW_ROWS:
            return work
        thread = ThreadPoolExecutor(1)  # one that was kept would not survive a service's fork
        future = thread.submit(work)
        thread.shutdown(wait=False)
        return future.result

    @property
    def _has_claims(self) -> bool:
        return self._fitted.inputs.dataset.task.kind in KINDS_WITH_CLAIMS

    def _read_claims(
        self, new: NewRows, inputs: MethodInputs, selection: Selection, models: ClaimModels
    ) -> pl.DataFrame:
        """Return the rows of `claim_signals`. What a language model gave in training must be given, or asked for."""
        dataset = self._fitted.inputs.dataset
        if not self._has_claims:
            return CLAIM_SIGNALS.empty()
        given = new.examples["recorded_claims"]
        remedy = "or use `calibrant predict`, which asks that model."
        if dataset.claims.splitter and dataset.task.kind == "long_answer" and not models.splitter and given.has_nulls():
            raise CalibrantError(f"{new.name} lacks claims, which a model made in training. Give them, {remedy}")
        has_verdicts = given.explode().struct.field("scores").list.to_map().map.get(JUDGE_METHOD.name).count() > 0
        if dataset.claims.judge and not (models.judge or has_verdicts):
            raise CalibrantError(f"{new.name} lacks a model's verdict on each claim. Give each a score_judge, {remedy}")
        methods = [method.name for method in (*selection.from_columns, *selection.from_model)]
        return read_claims(inputs, methods, dataset, models)

    def _gather_opinions(
        self, examples: pl.DataFrame, rows: Rows, models: Mapping[str, tuple[Model, Ask]]
    ) -> pl.DataFrame:
        """Return the rows of `opinions`: those that came with the examples, and those that are worth asking for."""
        fitted, inputs = self._fitted, self._fitted.inputs
        opinions, nli_model = recorded_opinions(examples), NliModel(inputs.nli, self._cache)
        if models:
            is_worth_it = worth_asking(fitted, fitted.probability_model.apply(rows)["probability"])
            examples = examples.join(rows.frame.filter(is_worth_it), on="example_id", how="semi")
        for name, (model, ask) in models.items():
            prefix = f"{OPINION_PREFIX}{name}:{SCORE_PREFIX}"
            read = {score.name for each in fitted.probability_model.opinions for score in each.scores}
            methods = sorted(score.removeprefix(prefix) for score in read if score.startswith(prefix))
            lacking = examples.join(opinions.filter(opinion=name), on="example_id", how="anti")
            scorers = self._encoder, nli_model
            opinions = opinions.vstack(
                ask_opinions(lacking, name, model, ask, methods, inputs.dataset, inputs.sampling, scorers)
            )
        return beside_answers(opinions, rows.frame, inputs.dataset.judge, nli_model)

    def _with_claims(self, results: pl.DataFrame, rows: Rows, claims: pl.DataFrame, reasons: bool) -> pl.DataFrame:
        """Add each answer's `claims`, and as `filtered` what remains of it without those that are escalated."""
        predicted = predict_claims(self._fitted, rows, claims, are_new=True, reasons=reasons)
        by_answer = predicted.group_by("example_id").agg(
            claims=pl.struct(*CLAIM_COLUMNS, *(["signals"] if reasons else []))
        )
        results = results.join(by_answer, on="example_id", how="left")
        filtered = [filter_answer(answer, own or []) for answer, own in results.select("answer", "claims").iter_rows()]
        return results.with_columns(filtered=pl.Series(filtered, dtype=TEXT))

    def _missing(self, new: NewRows, selection: Selection, can_answer: bool) -> list[str]:
        """Return the required columns that the rows lack. A score's column is not needed if it can be computed."""
        inputs, given = self._fitted.inputs, set(new.fields)
        if can_answer or given & {"completion", "probabilities"}:
            given.add("answer")
        if "completion" in given:
            given.add("reply")
        computed = {method.name for method in (*selection.from_columns, *selection.from_model)}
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
    def _decision(self) -> pl.Expr:
        return self._fitted.decision()

    @cached_property
    def _encoder(self) -> Encoder:
        """The encoder, checked once against a training question, since its name may now point to other weights."""
        inputs = self._fitted.inputs
        if not (inputs.own_embeddings or inputs.encodes_like_before(Encoder(inputs.encoder).encode)):
            raise CalibrantError(
                f"The encoder {inputs.encoder} has changed since the calibrator was fitted. Restore its weights, "
                "or fit again with the new ones under another name."
            )
        return Encoder(inputs.encoder, self._cache)
