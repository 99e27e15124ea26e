"""Finds the final answer in a reply. The same code reads live replies and recorded ones."""

import json
import re
from typing import NamedTuple

from calibrant.engines.reasoning import reasoning_length, thinks_aloud
from calibrant.judging.markers import BULLETED, MAX_PHRASE_WORDS, Marker, last_marker
from calibrant.judging.refusals import is_refusal
from calibrant.judging.wrapping import BLANKS, Span, before_next_question, trim, unwrap

UNFINISHED = "the reasoning was cut off before the answer"
CUT_OFF = "the reply was cut off before its answer was complete"
DECLINED = "the model declined to answer"
BLANK = "the answer is blank"
TAKEN_BACK = "the reply takes its answer back, and marks no other"

MAX_NESTED_MARKERS = 3
SINGLE_WORD = re.compile(r"[A-Za-z0-9]+")  # most replies to a benchmark are this, and need no parsing
# A sentence in which the model goes back on what it said: "Wait", "Actually, no", "I made a mistake".
SECOND_THOUGHT = re.compile(
    r"(?i)(?:^|[.!?\n])\s*(?:(?:but |no,? |oh,? )?wait\b|hmm|correction\b|on second thought|actually,? (?:no|it)\b"
    r"|(?:no, |sorry, )?that(?:['’]s| is) (?:wrong|incorrect|not right)|i made (?:a|an) (?:mistake|error))"
)
# An ending that no finished sentence has.
DANGLING_END = re.compile(r"(?:\b(?:the|an|and|or|but|because|whether|if|by|than|maybe)|[,，])$")
REASONING_WORD = re.compile(r"(?i)\b(?:we|let me|let['’]s|wait|maybe|i (?:think|need|recall|remember)|step \d)\b")
SENTENCE_ENDS = tuple('.!?。！？*)]}$"”')
DANGLING_END_CHARS = 20  # how much of the end of a text is searched for it
MIN_REASONING_WORDS = 8  # a shorter ASCII reply is never taken for unfinished reasoning
MIN_SECOND_THOUGHTS = 2  # with so many and no marked answer, a reply that thinks aloud has not finished
# A backslash. The group matches if it starts a JSON escape that is not the start of a LaTeX command, such as \neq.
BACKSLASH = re.compile(r'\\(?:(["\\/]|u[0-9a-fA-F]{4}|n(?!eq?\b))|)')


class FinalAnswer(NamedTuple):
    """A reply's answer, or the status and the reason why it has none."""

    text: str | None = None
    span: Span = Span(0, 0)  # where it is in the reply
    status: str = "ok"
    reason: str | None = None


def read_final_answer(
    reply: str, question: str = "", *, cut_off: bool = False, asked_for_phrase: bool = False
) -> FinalAnswer:
    """Return the last answer that the reply marks, or else the whole reply without its reasoning and wrapping.

    `cut_off` says that the reply ran into its token limit. `asked_for_phrase` says that the prompt asked for the answer
    alone, so a phrase on the first line is the answer, and any prose after it is only comment.
    """
    if not cut_off and SINGLE_WORD.fullmatch(reply):
        final = FinalAnswer(reply, Span(0, len(reply)))
    else:
        final = _find_answer(reply, question, cut_off, asked_for_phrase)
    if final.text and is_refusal(final.text, question):
        return final._replace(status="refused", reason=DECLINED)
    return final


def _find_answer(reply: str, question: str, cut_off: bool, asked_for_phrase: bool) -> FinalAnswer:
    reasoning_end = reasoning_length(reply)
    if reasoning_end is None:
        return FinalAnswer(status="truncated", reason=UNFINISHED)
    body = before_next_question(reply, Span(reasoning_end, len(reply)))
    if cut_off and not reply[body.end :].strip():
        return _read_truncated(reply, question, body, asked_for_phrase)
    marker = last_marker(reply, body)
    if _is_unfinished_reasoning(reply, body, marker):
        return FinalAnswer(status="truncated", reason=UNFINISHED)
    if marker and SECOND_THOUGHT.search(reply, marker.whole.end, body.end):
        return FinalAnswer(status="unreadable", reason=TAKEN_BACK)
    if marker:
        return _read_marked(reply, marker)
    span = unwrap(reply, body)
    if asked_for_phrase and not is_refusal(span.of(reply), question):
        span = _opening_phrase(reply, span) or span
    return _unless_blank(span.of(reply), span)


def _read_truncated(reply: str, question: str, body: Span, asked_for_phrase: bool) -> FinalAnswer:
    """Return the answer of a reply that was cut off. It counts only if it came first, with no second thoughts."""
    span = unwrap(reply, body)
    is_untagged_reasoning = body.start == 0 and thinks_aloud(reply)
    if not span.of(reply) or is_untagged_reasoning or SECOND_THOUGHT.search(reply, *body):
        return FinalAnswer(status="truncated", reason=UNFINISHED)
    if is_refusal(span.of(reply), question):
        return _unless_blank(span.of(reply), span)
    if marker := last_marker(reply, body):
        # Two characters, such as ** or a bracket, may stand before a marker that opens the reply.
        comes_first = marker.whole.start <= span.start + 2 or bool(reasoning_length(reply))
        is_complete = marker.is_enclosed or marker.whole.end < body.end - 1
        if comes_first and is_complete:
            return _read_marked(reply, marker)
    elif asked_for_phrase and (phrase := _opening_phrase(reply, Span(span.start, len(reply)), cut_off=True)):
        return _unless_blank(phrase.of(reply), phrase)
    return FinalAnswer(status="truncated", reason=CUT_OFF)


def _is_unfinished_reasoning(reply: str, body: Span, marker: Marker | None) -> bool:
    """Return whether the text shows that the reply broke off in its reasoning, where nothing recorded how it ended."""
    text = body.of(reply)
    if len(text.split(maxsplit=MIN_REASONING_WORDS)) < MIN_REASONING_WORDS and text.isascii():
        return False
    is_untagged_reasoning = not reasoning_length(reply) and thinks_aloud(text)
    ends_mid_sentence = not text.endswith(SENTENCE_ENDS)
    ends_dangling = bool(DANGLING_END.search(text[-DANGLING_END_CHARS:]))
    if not marker:
        if ends_dangling and REASONING_WORD.search(text):
            return True
        if not is_untagged_reasoning:
            return False
        return ends_mid_sentence or len(SECOND_THOUGHT.findall(text)) >= MIN_SECOND_THOUGHTS
    if not is_untagged_reasoning:
        return ends_dangling and marker.whole.end >= body.end - 1
    # Reasoning tries answers out as it goes. When it is finished, it closes on a box, a field or a full sentence.
    marker_starts_a_line = reply[marker.whole.start - 1] == "\n"
    if marker.is_enclosed or marker_starts_a_line:
        return bool(SECOND_THOUGHT.search(reply[marker.whole.end : body.end]))
    return ends_mid_sentence or "\n" in reply[marker.whole.end : unwrap(reply, body).end]


def _read_marked(reply: str, marker: Marker) -> FinalAnswer:
    """Return the answer of a marker, or that of a marker within it, as in "The answer is" before a box."""
    span = marker.answer
    is_json_string = marker.is_enclosed and reply[span.start - 1 : span.start] == '"'
    for _ in range(MAX_NESTED_MARKERS):
        inner = last_marker(reply, span)
        if not inner:
            break
        span = inner.answer
    span = unwrap(reply, span)
    return _unless_blank(_unescape_json(span.of(reply)) if is_json_string else span.of(reply), span)


def _unescape_json(text: str) -> str:
    """Return the content of a JSON string. Models often forget to double LaTeX's backslashes, so that is done first."""
    escaped = BACKSLASH.sub(lambda match: match[0] if match[1] else r"\\", text)
    try:
        content = str(json.loads(f'"{escaped}"', strict=False))
    except ValueError:
        return text
    return content.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair


def _opening_phrase(reply: str, span: Span, cut_off: bool = False) -> Span | None:
    """Return the first of several lines if it is a bare phrase, and neither a title nor the first item of a list."""
    first, newline, rest = span.of(reply).partition("\n")
    second = rest.lstrip().partition("\n")[0]
    if not (newline and _is_phrase(first)) or first.startswith(("**", "`", "{", "[")):
        return None
    is_another_item = second not in ("", first) and len(second.split()) <= 2 and not second.endswith(".")
    if BULLETED.match(first) or BULLETED.match(second) or (is_another_item and not cut_off):
        return None
    return trim(reply, Span(span.start, span.start + len(first)))


def _is_phrase(line: str) -> bool:
    """Return whether the line is short enough to be a bare answer. One that ends like a sentence must be shorter."""
    line = line.rstrip()
    if line.endswith((":", "：", ",", "?")):
        return False
    max_words = MAX_PHRASE_WORDS // 2 if line.endswith((".", "!")) else MAX_PHRASE_WORDS
    return len(line.split()) <= max_words


def _unless_blank(text: str, span: Span) -> FinalAnswer:
    """Return the text as an answer, unless it is blank."""
    if not text.strip(f"{BLANKS}`") or text in ("...", "…", "{}", "[]", '""', "**", "****"):
        return FinalAnswer(status="unreadable", reason=BLANK)
    return FinalAnswer(text, span)
