"""A text of several sentences. Its claims are those sentences, or the claims that came with it."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import polars as pl

from calibrant.answers.kind import Kind, ParsedReply, Row, read_whole
from calibrant.config import Judge, Task
from calibrant.grounding.claim import Claim, Grounds, NliQuestion
from calibrant.grounding.conflicts import conflict_signals
from calibrant.grounding.overlap import lacking_words, overlap_signals, sample_signals
from calibrant.grounding.sentences import LINE_MARK, is_pleasantry, split_sentences, without_line_mark
from calibrant.grounding.sources import Source
from calibrant.grounding.words import Words
from calibrant.judging.final_answer import read_final_answer
from calibrant.judging.wrapping import Span

REPLIES_LOOKED_AT, MIN_LONG_CHARS = 200, 100
CONTEXTS = pl.col("context").drop_nulls()
# True of rows that have no context, or only an instruction or two such as "You are a helpful assistant."
HAS_NO_SOURCES = (CONTEXTS.n_unique() <= (CONTEXTS.len() // 5).clip(1, 3)) & (CONTEXTS.str.len_chars() < 400).all()
SENTENCES_SEARCHED = 40  # for the place of a reworded claim, around that of the claim before it
# Of `overlap_signals`, those that are also taken for each sample.
SAMPLE_SIGNALS = ("words_found", "pairs_found", "numbers_lacking", "names_lacking", "words_in_one_passage")


class LongAnswer(Kind):
    max_tokens = 512
    is_prose = True

    def implied_task(self, examples: pl.DataFrame) -> Task | None:
        is_marked = any(examples[column].count() for column in ("recorded_claims", "claim_labels", "recorded_spans"))
        # A gold answer is for judging one short answer, so rows that have one keep that kind.
        is_grounded = not (examples.select(HAS_NO_SOURCES).item() or examples["gold"].count())
        is_long = is_marked or (is_grounded and are_mostly_long(examples["recorded_answer"]))
        return Task(kind="long_answer") if is_long else None

    def read(self, example: Row, reply: str, cut_off: bool, is_recorded: bool) -> ParsedReply:
        return read_whole(example, reply, cut_off)

    def claims(self, row: Row) -> list[Claim]:
        answer = row["answer"]
        if row["recorded_claims"]:
            return list(_given_claims(answer, row["recorded_claims"]))
        sentences = [Claim(span.of(answer), span) for span in split_sentences(answer)]
        # An answer that is only "Of course." says yes.
        return [claim for claim in sentences if not is_pleasantry(claim.text or "")] or sentences

    def add_signals(self, claims: Sequence[Claim], row: Row, grounds: Grounds) -> list[NliQuestion]:
        source, methods = grounds.source, grounds.methods
        samples = [Source(sample) for sample in grounds.samples]
        asked = Words(row["question"] if samples else "")
        questions = []
        for position, claim in enumerate(claims):
            as_written = Words(without_line_mark(claim.text or ""))
            claim.signals |= {"position": position / len(claims), "claim_count": len(claims)}
            if source:
                words, evidence = source.look_up(as_written)
                claim.evidence = evidence.text if evidence else None
                if "grounding" in methods:
                    claim.signals |= overlap_signals(words, source, evidence) | conflict_signals(words, evidence)
                    claim.lacking_words = lacking_words(words, source)
                if "grounding_nli" in methods:
                    questions.append(NliQuestion(claim, "", [(words, evidence)]))
            in_samples = [sample.look_up(as_written) for sample in samples]
            if samples and "sample_support" in methods:
                overlaps = [
                    overlap_signals(words, sample, evidence)
                    for sample, (words, evidence) in zip(samples, in_samples, strict=True)
                ]
                claim.signals |= {f"samples_{name}": fmean(each[name] for each in overlaps) for name in SAMPLE_SIGNALS}
                claim.signals |= sample_signals(as_written, asked, samples)
            if samples and "sample_support_nli" in methods:
                questions.append(NliQuestion(claim, "samples_", in_samples[: grounds.dataset.claims.nli_samples]))
        return questions

    def supports(self, row: Row, other: str, settings: Judge) -> list[float]:
        source = Source(other)
        supports = []
        for claim in self.claims(row):
            words, evidence = source.look_up(Words(claim.text or ""))
            signals = overlap_signals(words, source, evidence)
            agrees = (
                signals["same_numbers"] * signals["same_polarity"] * min(conflict_signals(words, evidence).values())
            )
            supports.append(signals["words_in_evidence"] * agrees)
        return supports

    def keep(self, answer: str, kept: Sequence[Row]) -> str:
        parts = []
        position = 0
        for claim in kept:
            start = position if claim["start"] is None else claim["start"]
            parts += [_separator(answer, position, start), claim["text"]]
            position = claim["end"] or position
        return "".join(parts).strip()


def are_mostly_long(replies: pl.Series) -> bool:
    """Whether most of the replies answer in several sentences, and not with one phrase at their end."""
    finals = [read_final_answer(reply).text or "" for reply in replies.drop_nulls().head(REPLIES_LOOKED_AT)]
    return 2 * sum(len(text) >= MIN_LONG_CHARS and len(split_sentences(text)) > 1 for text in finals) > len(finals)


def _given_claims(answer: str, given: Sequence[Row]) -> Iterator[Claim]:
    """Yield the user's claims, each placed where the answer has its text, or else on the most similar sentence."""
    sentences: list[tuple[Span, Words]] = []
    position = nearest = 0
    for claim in given:
        text, span = claim["text"], None
        start = answer.find(text, position)
        if start >= 0 or (start := answer.find(text)) >= 0:
            position = start + len(text)
            span = Span(start, position)
        else:
            sentences = sentences or [(span, Words(span.of(answer))) for span in split_sentences(answer)]
            words = Words(text).written.keys()
            nearby = range(max(nearest - SENTENCES_SEARCHED, 0), min(nearest + SENTENCES_SEARCHED, len(sentences)))
            shared = {index: len(words & sentences[index][1].written.keys()) for index in nearby}
            if any(shared.values()):
                nearest = max(shared, key=lambda index: shared[index])
                span = sentences[nearest][0]
        scores = {each["key"]: each["value"] for each in claim["scores"] or [] if each["value"] is not None}
        yield Claim(text, span, signals=scores)


def _separator(answer: str, position: int, start: int) -> str:
    """Return a space or, if a claim is the first that is kept of its line, the line's break and its bullet."""
    line_start = answer.rfind("\n", 0, start) + 1
    if start < position or (position and line_start <= position):
        return "" if start == position else " "
    mark = LINE_MARK.match(answer, line_start, start)
    line_break = "\n\n" if "\n\n" in answer[position:line_start] else "\n"
    return line_break + (mark[0] if mark else "")


KIND = LongAnswer()
