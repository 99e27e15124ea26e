"""The ways in which a reply marks its answer: a box, a tag, a JSON field, or words such as "the answer is"."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from calibrant.judging.wrapping import BLANKS, Span, trim

LONGEST_ANSWER = 2000  # characters after a marker that are searched for its end
MOST_MARKERS = 50  # of one kind, counted from the end, that are looked at


class Marker(NamedTuple):
    whole: Span
    answer: Span
    is_enclosed: bool  # it has an end of its own, where one in words has only a beginning


BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
BETWEEN_BOXES = re.compile(r"(?:[\s$,;]|\\[()]|\\q?quad|\\text\{ ?(?:or|and) ?\}|or|and){1,20}")
TAG = re.compile(
    r"(?is)(?:<(?:final[_ -]?)?answer>|\[ANSWER\]|<\|begin_of_box\|>)"
    rf"((?:(?!<answer>).){{0,{LONGEST_ANSWER}}}?)(?:</(?:final[_ -]?)?answer>|\[/ANSWER\]|<\|end_of_box\|>)"
)
QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
# Fields are found one by one, since one bad escape elsewhere would break a JSON parser.
FIELD = re.compile(
    rf"""(?s)[{{,]\s{{0,40}}["'](?P<key>[\w -]{{1,40}})["']\s{{0,8}}:\s{{0,40}}"""
    rf"""(?P<value>{QUOTED}|\[(?:{QUOTED}|[^\[\]{{}}"'])*+\]|[-+.\w]+(?=\s*[,}}]))"""
)
ANSWER_KEY = re.compile(
    r"(?i)(?:(?:final|exact|short|correct|my)[_ -]?)?answers?|respuesta|réponse|antwort|resposta"
    r"|risposta|ответ|答案|答え|정답"
)

ADJECTIVE = r"(?:final|exact|short|correct|right|best|direct|revised|corrected|most likely|simple)"
HEADWORD = (
    r"answers?|respuesta(?: final| correcta)?|réponse(?: finale| correcte)?|antwort|resposta(?: final| correta)?"
    r"|risposta(?: finale| corretta)?|antwoord|(?:правильный |окончательный )?ответ|odpowiedź|cevap|jawaban|đáp án"
    r"|(?:最终|正确|最終)?答案|答|答え|正解|回答|정답|답|الإجابة|الجواب|उत्तर|คำตอบ"
)
# "Answer:" counts where it opens a line or a sentence, and "final answer:" anywhere.
LABELLED = re.compile(
    rf"(?im)(?:(?:^|(?<=[.!?|,;] )|(?<=[。，]))[ \t>#*_-]{{0,8}}(?:{ADJECTIVE} )?(?:{HEADWORD})|\b{ADJECTIVE} answer)"
    r"(?P<with_confidence> (?:and|&) confidence)?(?: ?\([^()\n]{1,30}\))?[*_ ]{0,3}(?:[:：]|(?=\n))"
    r"|^#### (?=[-$]?\d[\d.,/]*$)"
)
SPOKEN = re.compile(
    rf"(?i)(?:(?<!if )(?<!whether )\b(?:the|my|our) (?:{ADJECTIVE} ){{0,2}}|\b{ADJECTIVE} |^)answer"
    r"(?: to (?:the|this|that|your) (?:question|problem)| here)?[*_]{0,2} (?:is|would be|should be|must be)\b"
    r"|\b(?:respuesta(?: final| correcta)? es|réponse(?: finale| correcte)? est|antwort (?:ist|lautet)"
    r"|resposta(?: final| correta)? é|risposta(?: finale| corretta)? è|antwoord is|jawaban(?:nya)? adalah|đáp án là"
    r"|ответ [—–-]|الإجابة(?: الصحيحة)? هي|الجواب هو)(?!\w)"
    r"|答案(?:应该?)?[是为為选]|(?:答え|正解|回答)は|정답은|답은|คำตอบคือ"
)
# These go on to speak about the answer, and do not give it.
COMMENT = re.compile(
    r"(?:not|no longer|in(?:correct|accurate)|correct|wrong|based|determined|derived|obtained|found|given|supported"
    r"|consistent|complex|complicated|unclear|subjective|dependent|helpful|quite|somewhat|a bit|more|because|that"
    r"|in the (?:text|passage|context|question)|nicht|pas)\b(?! than)|不"
)
FILLER = re.compile(
    r"(?:[\s:：、]|[*_]+(?=[\s:]|$)|(?:therefore|thus|clearly|indeed|simply|actually|as follows)\b,?){0,12}"
)
# A full stop after an initial or a title ends no sentence.
SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b(?:Dr|Mr|Ms|St|Mt|Jr|Sr|vs|ca))(?<!\b(?:Mrs|Jan|Feb|Aug|Sep|Oct|Nov|Dec))\.[*_]*(?=\s[^a-z]|\s*$)"
    r"|[!?](?=\s+[A-Z])|[。\n]|です|입니다"
    r"|,? because\b|, (?:since|as|which)\b| \| "
)
LINE_END = re.compile(r"\n| \| ")
NEXT_FIELD = re.compile(
    r"(?i)\n[ \t#*_]*(?:explanation|reason(?:ing)?|rationale|justification|sources?|note)[*_ ]*[:\n]"
)
BULLETED = re.compile(r"[ \t]*(?:[-*•]|\d{1,3}[.)]) ")
TRAILING_CONFIDENCE = re.compile(r"(?:[,;]\s*|\s+)\(?\d{1,3}(?:\.\d+)? ?%?\)?[.*\s]*$")
MOST_WORDS_IN_A_PHRASE = 6


def last_marker(text: str, span: Span) -> Marker | None:
    """The last explicit answer within the span. What a box, tag or JSON string encloses is not searched."""
    fields = list(FIELD.finditer(text, *span))
    strings = [Span(*field.span("value")) for field in fields]
    enclosed = [*_boxes(text, span), *_tags(text, span)]
    answer_fields = [_field(field) for field in fields if ANSWER_KEY.fullmatch(field["key"])]
    # A field of reasoning may quote an answer that the field `answer` does not give.
    hidden = [marker.answer for marker in enclosed] + (strings if answer_fields else [])
    markers = [*enclosed, *answer_fields[-MOST_MARKERS:], *_in_words(text, span)]
    markers.sort(key=lambda marker: -marker.whole.start)
    visible = (marker for marker in markers if not any(each.start <= marker.whole.start < each.end for each in hidden))
    return next(visible, None)


def _boxes(text: str, span: Span) -> list[Marker]:
    boxes: list[Marker] = []
    for opening in list(BOX.finditer(text, *span))[-MOST_MARKERS:]:
        end = _closing_brace(text, opening.end(), min(span.end, opening.end() + LONGEST_ANSWER))
        if end is None:
            continue
        box = Marker(Span(opening.start(), end + 1), Span(opening.end(), end), True)
        # Boxes side by side, as in "3 or 4", are one answer.
        if boxes and BETWEEN_BOXES.fullmatch(text, boxes[-1].whole.end, box.whole.start):
            first = boxes.pop()
            if first.answer.of(text) != box.answer.of(text):
                both = Span(first.whole.start, box.whole.end)
                box = Marker(both, both, True)
        boxes.append(box)
    return boxes


def _closing_brace(text: str, start: int, end: int) -> int | None:
    depth = 1
    for brace in re.compile(r"\\.|[{}]").finditer(text, start, end):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return brace.start()
    return None


def _tags(text: str, span: Span) -> list[Marker]:
    return [Marker(Span(*tag.span()), Span(*tag.span(1)), True) for tag in TAG.finditer(text, *span)][-MOST_MARKERS:]


def _field(field: re.Match[str]) -> Marker:
    start, end = field.span("value")
    if field["value"][0] in "\"'":
        start, end = start + 1, end - 1
    elif field["value"] in ("null", "None"):
        end = start
    return Marker(Span(*field.span()), Span(start, end), True)


def _in_words(text: str, span: Span) -> Iterator[Marker]:
    for pattern, find_end in ((LABELLED, _end_of_field), (SPOKEN, _end_of_clause)):
        # Slices, since a pattern's ^ would not match where the span starts.
        for cue in list(pattern.finditer(span.of(text)))[-MOST_MARKERS:]:
            start = span.start + cue.end()
            filler = FILLER.match(text, start, span.end)
            rest = Span(filler.end() if filler else start, span.end)
            if pattern is SPOKEN and COMMENT.match(text, *rest):
                continue
            answer = trim(text, Span(rest.start, find_end(text, rest)), trailing=f"{BLANKS},;")
            if cue.groupdict().get("with_confidence") and (number := TRAILING_CONFIDENCE.search(text, *answer)):
                answer = Span(answer.start, number.start())
            yield Marker(Span(span.start + cue.start(), answer.end), _balanced(text, answer), False)


def _end_of_field(text: str, rest: Span) -> int:
    """A phrase ends with its line. Prose, a list or a block runs on to the next field."""
    line = Span(rest.start, _first(LINE_END, text, rest))
    if len(line.of(text).split()) > MOST_WORDS_IN_A_PHRASE or _opens_a_block(line.of(text)):
        return _first(NEXT_FIELD, text, rest)
    return _end_of_clause(text, line)


def _end_of_clause(text: str, rest: Span) -> int:
    if _opens_a_block(text[rest.start : _first(LINE_END, text, rest)]):
        return _first(NEXT_FIELD, text, rest)
    return _first(SENTENCE_END, text, rest)


def _opens_a_block(line: str) -> bool:
    return bool(BULLETED.match(line)) or line.rstrip().endswith((":", "$$", "\\[")) or line.startswith("```")


def _first(pattern: re.Pattern[str], text: str, span: Span) -> int:
    found = pattern.search(text, *span)
    return found.start() if found else span.end


def _balanced(text: str, answer: Span) -> Span:
    """Without a closing full stop, and the half of a pair of asterisks that the marker opened."""
    answer = trim(text, answer, trailing=".") if len(answer.of(text)) == 2 else answer
    return trim(text, answer, "* ", "* ") if answer.of(text).count("**") == 1 else answer
