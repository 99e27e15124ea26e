"""What a reviewer is shown of one answer. It has no score and no probability, since those would sway the verdict."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pydantic import BaseModel

from calibrant.answers.kind import Row
from calibrant.answers.kinds import KINDS
from calibrant.grounding.conversation import Turn, read_turns
from calibrant.grounding.field_signals import ground_fields
from calibrant.grounding.sentences import split_sentences, without_line_mark
from calibrant.grounding.sources import Source
from calibrant.grounding.words import Words

EXAMPLE_COLUMNS = (
    "example_id", "question", "context", "instruction", "options", "labels", "gold", "kind", "recorded_answer",
    "messages", "tools", "result",
)  # fmt: skip
CLAIM_COLUMNS = ("field", "text", "start", "end", "evidence")
MAX_SENTENCES_LOOKED_UP = 20  # of an answer that has no claims
LETTER = re.compile(r"[^\W\d_]")


class Part(BaseModel):
    """A claim or a field, which can be marked as wrong, or else the text between two claims."""

    text: str
    claim_index: int | None = None
    field: str | None = None
    evidence: str | None = None


class Card(BaseModel):
    id: str
    instruction: str | None
    question: str
    options: dict[str, str]  # by label
    gold: list[str]
    answer: str | None  # None if the parts spell it out
    parts: list[Part]
    passages: list[str]  # of the context, for an answer that has no parts
    context: str | None
    turns: list[Turn]  # of an agent's run
    tools: str | None  # those that a call was offered
    result: str | None  # of a query


def make_card(row: Row, claims: Sequence[Row]) -> Card:
    """`row` is an example with its `answer`, and `claims` are its rows of `claim_signals`."""
    parts = [
        Part(text=claim["text"], claim_index=index, field=claim["field"], evidence=claim["evidence"])
        for index, claim in enumerate(claims)
    ]
    if row["context"] and parts and not any(part.evidence for part in parts):  # grounding may be turned off
        _add_evidence(parts, row)
    # A label is about all that was recorded, and not only the final answer that was read from it.
    answer = row["answer"] if parts else row["recorded_answer"] or row["answer"]
    is_spelt_out = bool(parts) and (KINDS[row["kind"]].has_fields or _quote_in_order(claims, answer))
    if is_spelt_out and KINDS[row["kind"]].is_prose:
        parts = list(_with_text_between(parts, claims, answer))
    labels = row["labels"] or []
    return Card(
        id=row["example_id"],
        instruction=row["instruction"] if row["instruction"] != KINDS[row["kind"]].instruction else None,
        question=row["question"],
        options=dict(zip(labels, row["options"] or [""] * len(labels), strict=False)),
        gold=row["gold"] or [],
        answer=None if is_spelt_out else answer,
        parts=parts,
        passages=_passages(row, answer) if row["context"] and not parts else [],
        context=row["context"] and _readable(row["context"]),
        turns=read_turns(row["messages"]) if row["messages"] else [],
        tools=row["tools"] and _readable(row["tools"]),
        result=row["result"],
    )


def _quote_in_order(claims: Sequence[Row], answer: str) -> bool:
    """Whether the claims are the answer's own sentences, and not a rewording of them."""
    position = 0
    for claim in claims:
        if (
            claim["start"] is None
            or claim["start"] < position
            or answer[claim["start"] : claim["end"]] != claim["text"]
        ):
            return False
        position = claim["end"]
    return True


def _with_text_between(parts: Sequence[Part], claims: Sequence[Row], answer: str) -> Iterator[Part]:
    position = 0
    for part, claim in zip(parts, claims, strict=True):
        if LETTER.search(between := answer[position : claim["start"]]):
            yield Part(text=between.strip())
        yield part
        position = claim["end"]
    if LETTER.search(answer[position:]):
        yield Part(text=answer[position:].strip())


def _add_evidence(parts: Sequence[Part], row: Row) -> None:
    source, kind = Source(row["context"]), KINDS[row["kind"]]
    fields = kind.claims(row) if kind.has_fields else []
    ground_fields(fields, row["question"], source)
    by_path = {field.path: field.evidence for field in fields}
    for part in parts:
        part.evidence = by_path.get(part.field) if part.field else _evidence(source, part.text)


def _passages(row: Row, answer: str) -> list[str]:
    """Return the evidence for each sentence. A short answer, such as "1932", says little without its question."""
    source = Source(row["context"])
    sentences = [span.of(answer) for span in split_sentences(answer)][:MAX_SENTENCES_LOOKED_UP]
    wanted = sentences if len(sentences) > 1 else [f"{row['question']} {answer}"]
    return list(dict.fromkeys(filter(None, (_evidence(source, text) for text in wanted))))


def _evidence(source: Source, text: str) -> str | None:
    _, evidence = source.look_up(Words(without_line_mark(text)))
    return evidence.text if evidence else None


def _readable(context: str) -> str:
    """Return a context with its JSON laid out, or a list of passages as paragraphs."""
    with suppress(RecursionError, ValueError):
        document = json.loads(context) if context.startswith(("[", "{")) else [context]
        is_passages = isinstance(document, list) and all(isinstance(each, str) for each in document)
        text = "\n\n".join(document) if is_passages else json.dumps(document, indent=2, ensure_ascii=False)
        return text.encode().decode()  # this fails for half a character, which JSON can spell
    return context
