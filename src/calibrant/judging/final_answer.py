"""The one reader of final answers, for replies that a model gives here and for recorded ones."""

import json
import re
from typing import NamedTuple

from calibrant.engines.reasoning import reasoning_length, thinks_aloud
from calibrant.judging.markers import BULLETED, MOST_WORDS_IN_A_PHRASE, Marker, last_marker
from calibrant.judging.refusals import is_refusal
from calibrant.judging.wrapping import BLANKS, Span, before_next_question, trim, unwrap

UNFINISHED = "the reasoning was cut off before the answer"
CUT_OFF = "the reply was cut off before its answer was complete"
DECLINED = "the model declined to answer"
BLANK = "the answer is blank"
TAKEN_BACK = "the reply takes its answer back, and marks no other"

MOST_NESTED_MARKERS = 3
PLAIN = re.compile(r"[A-Za-z0-9]+")  # most replies to a benchmark, which need no reading
SECOND_THOUGHT = re.compile(
    r"(?i)(?:^|[.!?\n])\s*(?:(?:but |no,? |oh,? )?wait\b|hmm|correction\b|on second thought|actually,? (?:no|it)\b"
    r"|(?:no, |sorry, )?that(?:['’]s| is) (?:wrong|incorrect|not right)|i made (?:a|an) (?:mistake|error))"
)
DANGLING = re.compile(r"(?:\b(?:the|an|and|or|but|because|whether|if|by|than|maybe)|[,，])$")
WORKING = re.compile(r"(?i)\b(?:we|let me|let['’]s|wait|maybe|i (?:think|need|recall|remember)|step \d)\b")
SENTENCE_ENDS = tuple('.!?。！？*)]}$"”')
FEWEST_WORDS_OF_REASONING = 8
SECOND_THOUGHTS_OF_A_TRACE = 2


class FinalAnswer(NamedTuple):
    text: str | None = None
    span: Span = Span(0, 0)  # where the reply has it
    status: str = "ok"
    reason: str | None = None


def read_final_answer(reply: str, *, cut_off: bool = False, asked_for_phrase: bool = False) -> FinalAnswer:
    """The last explicit answer; or else the whole reply, less its reasoning and wrapping.

    `cut_off` says that the reply ran into its token limit. With `asked_for_phrase`, the prompt asked for the
    answer alone, so a phrase on the first line is the answer, and the prose after it is comment.
    """
    if not cut_off and PLAIN.fullmatch(reply):
        return FinalAnswer(reply, Span(0, len(reply)))
    start = reasoning_length(reply)
    if start is None:
        return FinalAnswer(status="truncated", reason=UNFINISHED)
    body = before_next_question(reply, Span(start, len(reply)))
    if cut_off and not reply[body.end :].strip():
        return _before_the_cut(reply, body, asked_for_phrase)
    marker = last_marker(reply, body)
    if _stops_short(reply, body, marker):
        return FinalAnswer(status="truncated", reason=UNFINISHED)
    if marker and SECOND_THOUGHT.search(reply, marker.whole.end, body.end):
        return FinalAnswer(status="unreadable", reason=TAKEN_BACK)
    if marker:
        return _marked(reply, marker)
    span = unwrap(reply, body)
    if asked_for_phrase and not is_refusal(span.of(reply)):
        span = _opening_phrase(reply, span) or span
    return _answer(span.of(reply), span)


def _before_the_cut(reply: str, body: Span, asked_for_phrase: bool) -> FinalAnswer:
    """A reply that was cut off counts only if it gave its answer first, and had no second thoughts."""
    span, marker = unwrap(reply, body), last_marker(reply, body)
    if not span.of(reply) or (not body.start and thinks_aloud(reply)) or SECOND_THOUGHT.search(reply, *body):
        return FinalAnswer(status="truncated", reason=UNFINISHED)
    if is_refusal(span.of(reply)):
        return _answer(span.of(reply), span)
    if marker:
        comes_first = marker.whole.start <= span.start + 2 or bool(reasoning_length(reply))
        if comes_first and (marker.is_enclosed or marker.whole.end < body.end - 1):
            return _marked(reply, marker)
    elif asked_for_phrase and (phrase := _opening_phrase(reply, Span(span.start, len(reply)), cut_off=True)):
        return _answer(phrase.of(reply), phrase)
    return FinalAnswer(status="truncated", reason=CUT_OFF)


def _stops_short(reply: str, body: Span, marker: Marker | None) -> bool:
    """Whether a reply is reasoning that breaks off, where nothing recorded how it ended."""
    text = body.of(reply)
    if len(text.split(maxsplit=FEWEST_WORDS_OF_REASONING)) < FEWEST_WORDS_OF_REASONING and text.isascii():
        return False
    is_trace = not reasoning_length(reply) and thinks_aloud(text)
    if not marker:
        is_mid_sentence = not text.endswith(SENTENCE_ENDS)
        wavers = len(SECOND_THOUGHT.findall(text)) >= SECOND_THOUGHTS_OF_A_TRACE
        is_working = WORKING.search(text) and DANGLING.search(text[-20:])
        return bool(is_working) or (is_trace and (is_mid_sentence or wavers))
    if not is_trace:
        return bool(DANGLING.search(text[-20:])) and marker.whole.end >= body.end - 1
    # A trace tries answers out as it goes. One that is finished closes on a box, a field or a full sentence.
    rest = reply[marker.whole.end : body.end]
    opens_a_line = reply[marker.whole.start - 1] == "\n"
    if marker.is_enclosed or opens_a_line:
        return bool(SECOND_THOUGHT.search(rest))
    return not text.endswith(SENTENCE_ENDS) or "\n" in reply[marker.whole.end : unwrap(reply, body).end]


def _marked(reply: str, marker: Marker) -> FinalAnswer:
    span = marker.answer
    is_json_string = marker.is_enclosed and reply[span.start - 1 : span.start] == '"'
    for _ in range(MOST_NESTED_MARKERS):
        inner = last_marker(reply, span)
        if not inner:
            break
        span = inner.answer
    span = unwrap(reply, span)
    return _answer(_unescaped(span.of(reply)) if is_json_string else span.of(reply), span)


def _unescaped(text: str) -> str:
    """A JSON string's content. Models often forget to double the backslashes of LaTeX."""
    doubled = re.sub(r'\\(?:(["\\/]|u[0-9a-fA-F]{4}|n(?!eq?\b))|)', lambda found: found[0] if found[1] else r"\\", text)
    try:
        return str(json.loads(f'"{doubled}"', strict=False)).encode(errors="replace").decode()
    except ValueError:
        return text


def _opening_phrase(reply: str, span: Span, cut_off: bool = False) -> Span | None:
    """The first line, if it is a bare phrase, and neither a title nor the first item of a list."""
    first, newline, rest = span.of(reply).partition("\n")
    second = rest.lstrip().partition("\n")[0]
    if not (newline and _is_phrase(first)) or first.startswith(("**", "`", "{", "[")):
        return None
    is_another_item = second not in ("", first) and len(second.split()) <= 2 and not second.endswith(".")
    if BULLETED.match(first) or BULLETED.match(second) or (is_another_item and not cut_off):
        return None
    return trim(reply, Span(span.start, span.start + len(first)))


def _is_phrase(line: str) -> bool:
    words = len(line.split())
    if line.rstrip().endswith((":", "：", ",", "?")):
        return False
    return words <= (MOST_WORDS_IN_A_PHRASE // 2 if line.rstrip().endswith((".", "!")) else MOST_WORDS_IN_A_PHRASE)


def _answer(text: str, span: Span) -> FinalAnswer:
    if not text.strip(f"{BLANKS}`") or text in ("...", "…", "{}", "[]", '""', "**", "****"):
        return FinalAnswer(status="unreadable", reason=BLANK)
    if is_refusal(text):
        return FinalAnswer(text, span, "refused", DECLINED)
    return FinalAnswer(text, span)
