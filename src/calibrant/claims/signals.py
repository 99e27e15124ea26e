"""Builds the table `claim_signals`: each answer's claims, with their labels and every signal whose inputs exist."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from math import exp
from statistics import fmean

import polars as pl

from calibrant.answers.claim_labels import label_claims
from calibrant.answers.kind import Row
from calibrant.answers.kinds import HAS_CLAIMS, KINDS
from calibrant.claims.finding import find_claims
from calibrant.claims.tables import CLAIM_SIGNALS
from calibrant.engines.nli import say_expected_time
from calibrant.engines.protocol import Ask
from calibrant.engines.token_text import token_indices_of_span
from calibrant.grounding.claim import Claim, Grounds, NliQuestion
from calibrant.grounding.conflicts import conflict_signals
from calibrant.grounding.sources import Source
from calibrant.scoring.answering import ANSWER
from calibrant.scoring.batch import Batch
from calibrant.scoring.grading import JUDGE_METHOD, grading_request, read_grade
from calibrant.scoring.method import SOURCE_TEXT, MethodInputs
from calibrant.scoring.samples import read_samples

SPLITTER, CLAIM_JUDGE = "splitter", "claim_judge"  # the roles of the models that the setting `claims` names
MAX_SAMPLES = 100
# Those whose mean over the answer is a signal of each of its sentences too.
SHARED_SIGNALS = (
    "words_found", "samples_words_found", "samples_rarest_word", "samples_facts_found", "samples_entailed",
    "samples_not_contradicted",
)  # fmt: skip
MAX_JUDGED_CONTEXT_CHARS = 4000  # of a longer context, the judge is shown only the claim's evidence
CLAIM_RUBRIC = "The answer is one part of a longer reply. It is correct if it is true, and any context supports it."
NLI_REMEDY = "To go without it, set the dataset's methods to [grounding, sample_support]."


def read_claims(batch: Batch) -> pl.DataFrame:
    """Return the rows of `claim_signals`, with the signals of the selected methods."""
    inputs, dataset = batch.method_inputs, batch.spec.dataset
    methods = [method.name for method in batch.spec.selection.computed]
    answers = inputs.answers.filter(HAS_CLAIMS)
    if answers.is_empty():
        return CLAIM_SIGNALS.empty()
    # Sorted so that each source is indexed once, and only one index is in memory.
    answers = answers.with_columns(source=SOURCE_TEXT).sort("source", "example_id")
    claims = find_claims(answers, batch.models.ask(SPLITTER))
    samples = _samples(inputs) if {"sample_support", "sample_support_nli"} & {*methods} else {}
    replies = _replies(inputs) if "claim_tokens" in methods else {}
    index = lru_cache(maxsize=1)(Source)
    questions: list[NliQuestion] = []
    for row, own in zip(answers.iter_rows(named=True), claims, strict=True):
        source = index(row["source"]) if row["source"] else None
        own_samples = samples.get(row["example_id"], [])[:MAX_SAMPLES]
        questions += KINDS[row["kind"]].add_signals(own, row, Grounds(source, own_samples, methods, dataset))
        if row["example_id"] in replies:
            _read_tokens(own, row["answer"], replies[row["example_id"]])
    _ask_nli(questions, inputs)
    for own in claims:
        _add_surroundings(own)
    if ask := batch.models.ask(CLAIM_JUDGE):
        _ask_judge(answers, claims, ask)
    for row, own in zip(answers.iter_rows(named=True), claims, strict=True):
        own += label_claims(row, own, dataset.judge)
    return _to_frame(answers["example_id"], claims)


def _add_surroundings(claims: Sequence[Claim]) -> None:
    """Mistakes come in runs, so give each sentence the answer's mean support, and that of the sentence before."""
    sentences = [claim for claim in claims if claim.path is None]
    for name in SHARED_SIGNALS:
        if values := [claim.signals[name] for claim in sentences if name in claim.signals]:
            mean = fmean(values)
            for claim in sentences:
                claim.signals[f"{name}_in_answer"] = mean
    for name in SHARED_SIGNALS[:2]:
        for claim, before in zip(sentences, [*sentences[:1], *sentences], strict=False):
            if name in before.signals:
                claim.signals[f"{name}_before"] = before.signals[name]


def _read_tokens(claims: Sequence[Claim], answer: str, reply: Row) -> None:
    """Set the mean and the least probability of the tokens that spell each claim."""
    text, tokens = reply["text"], reply["tokens"]
    shift = text.rfind(answer)
    # Where the tokens spell the reply exactly, as they nearly always do, they need not be aligned for each claim.
    ends = list(accumulate(map(len, tokens))) if "".join(tokens) == text else None
    for claim in claims:
        if shift < 0 or not claim.span:
            continue
        start, end = shift + claim.span.start, shift + claim.span.end
        if ends:
            positions: Sequence[int] = range(bisect_right(ends, start), bisect_left(ends, end) + 1)
        else:
            positions = token_indices_of_span((start, end), text, tokens)
        logprobs = [reply["logprobs"][position] for position in positions]
        if logprobs and None not in logprobs:
            claim.signals |= {"tokens_mean": exp(min(fmean(logprobs), 0)), "tokens_least": exp(min(*logprobs, 0))}


def _ask_nli(questions: Sequence[NliQuestion], inputs: MethodInputs) -> None:
    """Set the mean probabilities that the evidence entails each claim, and that it does not contradict it."""
    pairs = [pair for question in questions for pair in question.pairs]
    if pairs:
        say_expected_time(inputs.nli_model, pairs, NLI_REMEDY)
    results = iter(inputs.nli_model.relate(pairs).tolist() if pairs else [])
    for question in questions:
        entailment, _, contradiction = zip(
            *(next(results) if evidence else (0, 1, 0) for _, evidence in question.found), strict=True
        )
        question.claim.signals[f"{question.prefix}entailed"] = fmean(entailment)
        question.claim.signals[f"{question.prefix}not_contradicted"] = 1 - fmean(contradiction)
        if not question.prefix:
            question.claim.signals |= conflict_signals(*question.found[0], contradiction[0])


def _ask_judge(answers: pl.DataFrame, claims: Sequence[Sequence[Claim]], ask: Ask) -> None:
    """Set a language model's probability that each claim is right, unless the claim came with one."""
    judged, requests = [], []
    for row, own in zip(answers.iter_rows(named=True), claims, strict=True):
        is_short = len(row["context"] or "") <= MAX_JUDGED_CONTEXT_CHARS
        for claim in own:
            if JUDGE_METHOD.name not in claim.signals:
                text = f"{claim.path}: {claim.text}" if claim.path else claim.text
                shown = {**row, "answer": text, "context": row["context"] if is_short else claim.evidence}
                judged.append(claim)
                requests.append(grading_request(shown, CLAIM_RUBRIC))
    for claim, reply in zip(judged, ask(requests, "Judging claims"), strict=True):
        score, reason = read_grade(reply)
        if score is None:
            claim.reason = reason
        else:
            claim.signals[JUDGE_METHOD.name] = score


def _samples(inputs: MethodInputs) -> dict[str, list[str]]:
    rows = inputs.cached(read_samples).filter(HAS_CLAIMS)
    return dict(rows.group_by("example_id").agg("sample_answer").iter_rows())


def _replies(inputs: MethodInputs) -> dict[str, Row]:
    rows = inputs.generations.filter(purpose=ANSWER.purpose).select("example_id", "text", "tokens", "logprobs")
    return {row["example_id"]: row for row in rows.drop_nulls().iter_rows(named=True)}


def _to_frame(ids: pl.Series, claims: Sequence[Sequence[Claim]]) -> pl.DataFrame:
    rows = [
        {
            **vars(claim),
            "example_id": example_id,
            "claim_index": index,
            "field": claim.path,
            "start": claim.span.start if claim.span else None,
            "end": claim.span.end if claim.span else None,
            "signals": {name: float(value) for name, value in sorted(claim.signals.items())},
        }
        for example_id, own in zip(ids, claims, strict=True)
        for index, claim in enumerate(own)
    ]
    columns = {name: [row[name] for row in rows] for name in CLAIM_SIGNALS.schema}
    return pl.DataFrame(columns, CLAIM_SIGNALS.schema).sort(CLAIM_SIGNALS.key)
