"""Label claims from whichever the user has: labels by claim, wrong spans, a gold record, or the answer's label."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence

import polars as pl

from calibrant._internal.column_hashes import digest_texts
from calibrant.answers.kind import Row
from calibrant.answers.kinds import KINDS
from calibrant.config import Judge
from calibrant.grounding.claim import Claim
from calibrant.judging.wrapping import Span
from calibrant.tables import ANSWER_KEY, FLAG, TEXT

PARTLY_LABELLED = "some of its claims have no label"
SHARES_A_SPAN = "its sentence has a wrong part, which may belong to another of its claims"
SPANS_MISPLACED = "a span does not fit the answer"
# Their verdict is about the whole text. Another judge only looks for the gold, and says nothing of the other claims.
READ_EVERY_CLAIM = ("user", "llm")


def without_outdated_labels(examples: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """Return the examples without the labels that were given for another answer than their model's present one."""
    if not examples["answer_hash"].count():
        return examples
    labelled = answers.drop_nulls("answer").join(examples.drop_nulls("answer_hash"), on="example_id")
    unchanged = labelled.filter(pl.col("answer_hash") == digest_texts(labelled["answer"]))["example_id"]
    applies = pl.col("answer_hash").is_null() | pl.col("example_id").is_in(unchanged.implode())
    return examples.with_columns(pl.when(applies).then(pl.col("recorded_correct", "claim_labels")))


def label_answers(answers: pl.DataFrame, examples: pl.DataFrame) -> pl.DataFrame:
    """Return the answers with a label wherever their claims' labels or spans give one, and the user gave no other."""
    is_marked = pl.col("recorded_spans").is_not_null() | pl.col("claim_labels").is_not_null()
    marked = examples.filter(is_marked, pl.col("recorded_correct").is_null())
    rows = answers.drop_nulls("answer").join(marked, on="example_id")
    verdicts = pl.Series([_verdict_on_answer(row) for row in rows.iter_rows(named=True)], dtype=FLAG)
    is_unknown = verdicts.is_null() & pl.col("correct").is_null()
    updates = rows.select(
        *ANSWER_KEY,
        correct=verdicts,
        judge=pl.when(verdicts.is_not_null()).then(pl.lit("user")),
        reason=pl.when(is_unknown & pl.col("reason").is_null()).then(pl.lit(PARTLY_LABELLED, TEXT)),
    )
    return answers.update(updates, on=ANSWER_KEY) if updates.height else answers


def label_claims(row: Row, claims: list[Claim], judge: Judge) -> list[Claim]:
    """Set each claim's `correct` where it is known, and return the fields of the gold that the answer lacks."""
    missing = KINDS[row["kind"]].label_by_gold(claims, row, judge) if row["gold"] else []
    if not row.get("answer_hash") or row["judge"] == "user":  # otherwise the marks are about an earlier answer
        _label_by_marks(row, claims)
    if row["correct"] and row["judge"] in READ_EVERY_CLAIM:
        for claim in claims:
            claim.correct = claim.correct is not False
    elif row["correct"] is False and not row["claim_labels"] and row["recorded_spans"] == []:
        for claim in claims:  # the answer is wrong, so more likely nobody has marked where
            claim.correct = None
    return missing


def _verdict_on_answer(row: Row) -> bool | None:
    if row["recorded_spans"] or any(label["correct"] is False for label in row["claim_labels"] or []):
        return False
    claims = KINDS[row["kind"]].claims(row)
    _label_by_marks(row, claims)
    return True if all(claim.correct for claim in claims) else None


def _label_by_marks(row: Row, claims: list[Claim]) -> None:
    """Apply the spans, and then the labels by claim, which are matched by their text."""
    if row["recorded_spans"] is not None:
        _label_by_spans(row, claims)
    labels: dict[tuple[str | None, str], deque[bool | None]] = defaultdict(deque)
    for label in row["claim_labels"] or []:
        field = label["field"] if KINDS[row["kind"]].has_fields else None
        labels[_match_key(field, label["text"])].append(label["correct"])
    for claim in claims:
        waiting = labels[_match_key(claim.path, claim.text)]
        if waiting and (correct := waiting.popleft()) is not None:
            claim.correct, claim.reason = correct, None
        elif claim.path and claim.path.endswith("]") and True in labels[claim.path.rpartition("[")[0], ""]:
            claim.correct, claim.reason = True, None  # its whole list is right


def _match_key(path: str | None, text: str | None) -> tuple[str | None, str]:
    """A field is known by its path alone, since a spreadsheet may have rewritten its value."""
    return (path, "") if path else (None, " ".join((text or "").lstrip("'").split()))


def _label_by_spans(row: Row, claims: list[Claim]) -> None:
    spans = _placed_spans(row["recorded_spans"], row["recorded_answer"], row["answer"])
    sharing = Counter(claim.span for claim in claims)
    for claim in claims:
        if spans is None:
            claim.reason = SPANS_MISPLACED
        elif not spans:
            claim.correct = True
        elif claim.span:
            is_touched = any(span.start < claim.span.end and claim.span.start < span.end for span in spans)
            if is_touched and sharing[claim.span] > 1:
                claim.reason = SHARES_A_SPAN
            else:
                claim.correct = not is_touched


def _placed_spans(spans: Sequence[Row], recorded: str, answer: str) -> list[Span] | None:
    """Return the spans as positions in the answer, which lacks any reasoning that was recorded before it."""
    shift = recorded.rfind(answer)
    placed = []
    for span in spans:
        start, end, quoted = span["start"], span["end"], span["text"]
        if quoted and recorded[start:end].strip() != quoted:
            start = recorded.find(quoted) if recorded.count(quoted) == 1 else -1
            end = start + len(quoted)
        if min(start, shift) < 0 or end > len(recorded):
            return None
        placed.append(Span(start - shift, end - shift))
    return placed
