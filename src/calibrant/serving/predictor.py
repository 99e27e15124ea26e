"""Take new rows through the same steps as a calibrator's training rows, and apply the calibrator."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import polars as pl

from calibrant.calibration.calibrator import ALONE, CalibratorVersion
from calibrant.calibration.claim_predictions import predict_claims
from calibrant.calibration.deciding import decide_answers
from calibrant.calibration.explaining import REASONS, explain
from calibrant.calibration.opinion_value import worth_asking
from calibrant.calibration.rows import Rows, embed
from calibrant.claims.filtering import filter_answer
from calibrant.claims.signals import ClaimModels, read_claims
from calibrant.config import KINDS_WITH_CLAIMS, Model
from calibrant.datasets.layout import OPINION_PREFIX, SCORE_PREFIX
from calibrant.engines.encoder import Encoder
from calibrant.engines.nli import NliModel
from calibrant.engines.protocol import Ask, Cache
from calibrant.errors import CalibrantError
from calibrant.judging.extraction import extract_answers
from calibrant.opinions.gathering import ask_opinions, beside_answers, recorded_opinions
from calibrant.scoring import doubt
from calibrant.scoring.generation import generate
from calibrant.scoring.grading import JUDGE_METHOD, grade_answers
from calibrant.scoring.label_scores import read_label_scores
from calibrant.scoring.method import MethodInputs
from calibrant.scoring.registry import known_methods
from calibrant.scoring.scores import score_answers, to_score_rows
from calibrant.scoring.selection import Selection, select_methods
from calibrant.serving.new_rows import NewRows
from calibrant.tables import ANSWER_KEY, CLAIMS, CONFIDENCES, FLAG, TEXT
from calibrant.tables.joining import join_by_example

RESULT_COLUMNS = ("probability", "decision", "unfamiliar", "missing_scores", "decision_reason")
GRADED_COLUMNS = ("probability_partly_right", "probability_wrong")
FEW_ROWS = 64
CLAIM_COLUMNS = ("claim_index", "field", "text", "start", "end", "probability", "decision", "evidence")


class LanguageModels(NamedTuple):
    """The language models that may supply what a row lacks. A service has none."""

    answerer: Ask | None = None
    judge: Ask | None = None
    adapter: Ask | None = None  # states its confidence
    claims: ClaimModels = ClaimModels()
    opinions: Mapping[str, tuple[Model, Ask]] = {}  # asked about the rows that lack their opinion, and are worth it


NO_MODELS = LanguageModels()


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
        if self._fitted.probability_model.opinions:
            schema |= {"missing_opinions": TEXT, "ask_opinion": FLAG}
        if self._has_claims:
            claim = {name: CLAIMS.schema[name] for name in CLAIM_COLUMNS}
            signals = {"signals": REASONS["signals"]} if reasons else {}
            schema |= {"claims": pl.List(pl.Struct(claim | signals)), "filtered": TEXT}
        return schema | (REASONS if reasons else {})

    def predict(
        self, parts: Sequence[NewRows], models: LanguageModels = NO_MODELS, reasons: bool = False
    ) -> pl.DataFrame:
        """Return, for each answer to the rows and in their order, its `row` from 0, the `answer`, and the results."""
        if models.answerer:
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

    def _check(self, new: NewRows, models: LanguageModels) -> Selection:
        """Return where the rows' scores are to come from. Raise if an input is absent, and no model can supply it."""
        inputs = self._fitted.inputs
        selection = select_methods(new.examples, list(inputs.methods), inputs.model if models.answerer else None)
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
        self._check_claims(new, models.claims)
        return selection

    def _check_claims(self, new: NewRows, models: ClaimModels) -> None:
        """What came with the training claims, or what a language model gave them, must be given or asked for."""
        claim_model, inputs = self._fitted.probability_model.claims, self._fitted.inputs
        remedy = ", or use `calibrant predict`, which asks that model."
        if self._needs_split_claims(models) and "claims" not in new.fields:
            raise new.sheet.lacks(f"claims, which a model made in training. Give them{remedy}")
        for name in sorted(set(inputs.claim_scores).intersection(claim_model.needed if claim_model else ())):
            is_verdict = name == SCORE_PREFIX + JUDGE_METHOD.name and inputs.dataset.claims.judge
            if is_verdict and models.judge:
                continue
            problem = f"a {name} for each claim. Give each one{remedy if is_verdict else '.'}"
            if "claims" not in new.fields and "claims" not in inputs.optional:
                raise new.sheet.lacks(problem)
            keys = pl.element().struct.field("scores").list.eval(pl.element().struct.field("key"))
            has_it = keys.list.contains(name.removeprefix(SCORE_PREFIX)).fill_null(False)
            new.refuse(~pl.col("recorded_claims").list.eval(has_it).list.all(), f"it lacks {problem}")

    def _needs_split_claims(self, models: ClaimModels) -> bool:
        dataset = self._fitted.inputs.dataset
        return bool(dataset.claims.splitter) and dataset.task.kind == "long_answer" and not models.splitter

    def _predict(self, new: NewRows, selection: Selection, models: LanguageModels, reasons: bool) -> pl.DataFrame:
        fitted, inputs, examples = self._fitted, self._fitted.inputs, new.examples
        if self._needs_split_claims(models.claims):  # a row's sentences are not the claims that it was fitted on
            needed = {"needed": [*fitted.probability_model.needed, "claims"]}
            fitted = fitted.model_copy(update={"probability_model": fitted.probability_model.model_copy(update=needed)})
        embeddings = self._start_embedding(examples)

        generations = generate(examples, selection.from_model, inputs.dataset.task, inputs.sampling, models.answerer)
        answers = extract_answers(examples, generations, not inputs.splits_lists, inputs.dataset.task.declining)
        label_scores = read_label_scores(examples, generations)
        answered = join_by_example(answers, examples)
        method_inputs = MethodInputs(answered, generations, label_scores, self._encoder, self.nli_model)
        methods = [method.name for method in (*selection.from_columns, *selection.from_model)]
        claims = read_claims(method_inputs, methods, inputs.dataset, models.claims)
        scores = score_answers(replace(method_inputs, claims=claims), selection, inputs.dataset, judge_runner=None)
        if models.judge and JUDGE_METHOD.name not in selection.recorded:
            scores = scores.vstack(grade_answers(answered, inputs.dataset.judge.rubric, models.judge))
        if models.adapter and doubt.EXPECTED.name not in selection.recorded:
            stated, _calls = doubt.read_doubt(answered.drop_nulls("answer"), inputs.dataset.task, models.adapter)
            scores = scores.vstack(to_score_rows(stated[doubt.EXPECTED.name], doubt.EXPECTED, answered, generations))

        tables = (examples, answers, embeddings(), scores, generations, claims)
        rows = Rows.from_tables(*tables)
        if fitted.probability_model.opinions:
            rows = Rows.from_tables(*tables, self._gather_opinions(examples, rows, models.opinions))
        results = answers.join(fitted.predict(rows), on=ANSWER_KEY, how="left")
        if fitted.probability_model.opinions:
            is_worth_it = worth_asking(fitted, results[ALONE]) & (results["status"] == "ok")
            results = results.with_columns(ask_opinion=pl.col("missing_opinions").is_not_null() & is_worth_it)
        if reasons:
            results = results.join(explain(fitted, rows, new.as_given(rows, inputs.dataset)), on=ANSWER_KEY, how="left")
        if self._has_claims:
            results = _with_claims(results, predict_claims(fitted, rows, claims, are_new=True, reasons=reasons))
        results = join_by_example(results.sort(ANSWER_KEY), examples.select("example_id", "system"))
        results = results.with_columns(self._decision).drop("system")
        if inputs.splits_lists and examples["recorded_answer"].count():
            return _weakest_items(results, extract_answers(examples, generations, whole=True))
        return results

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

    def _gather_opinions(
        self, examples: pl.DataFrame, rows: Rows, models: Mapping[str, tuple[Model, Ask]]
    ) -> pl.DataFrame:
        """Return the rows of `opinions`: those that came with the examples, and those that are worth asking for."""
        fitted, inputs = self._fitted, self._fitted.inputs
        opinions, nli_model = recorded_opinions(examples), self.nli_model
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

    def _absent(self, new: NewRows, selection: Selection, models: LanguageModels) -> list[str]:
        """Return the required columns that the rows lack. A score's column is not needed if it can be computed."""
        inputs, given = self._fitted.inputs, set(new.fields)
        if models.judge:
            given.add(SCORE_PREFIX + JUDGE_METHOD.name)
        if models.adapter:
            given.add(SCORE_PREFIX + doubt.EXPECTED.name)
        if models.answerer or given & {"completion", "probabilities"}:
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
    def _decision(self) -> list[pl.Expr]:
        return decide_answers(self._fitted)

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


def _with_claims(results: pl.DataFrame, claims: pl.DataFrame) -> pl.DataFrame:
    """Add each answer's `claims`, and as `filtered` what remains of it without those that are escalated."""
    shown = [name for name in (*CLAIM_COLUMNS, "signals") if name in claims]
    results = results.join(claims.group_by("example_id").agg(claims=pl.struct(shown)), on="example_id", how="left")
    filtered = [filter_answer(answer, own or []) for answer, own in results.select("answer", "claims").iter_rows()]
    return results.with_columns(filtered=pl.Series(filtered, dtype=TEXT))


def _weakest_items(results: pl.DataFrame, whole_answers: pl.DataFrame) -> pl.DataFrame:
    """Return one result for each list of answers that was given: that of its least likely item."""
    weakest = results.sort("probability", maintain_order=True).unique("example_id", keep="first")
    return weakest.update(whole_answers.select(*ANSWER_KEY, "answer"), on="example_id")
