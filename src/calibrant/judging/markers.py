"""Finds where a reply marks its answer: in a LaTeX box, a tag, a JSON field, or with words such as "the answer is"."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from calibrant.judging.wrapping import BLANKS, Span, trim

MAX_ANSWER_CHARS = 2000  # how far after a marker the end of its answer is looked for
MAX_MARKERS = 50  # only the last so many markers of each kind are looked at


class Marker(NamedTuple):
    """A place where a reply marks its answer."""

    whole: Span  # the marker together with its answer
    answer: Span
    is_enclosed: bool  # true for a box, tag or JSON field, whose end is explicit; false for a marker in words


BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
# What may join two boxes that are one answer: spacing, punctuation, "or" and "and".
BETWEEN_BOXES = re.compile(r"(?:[\s$,;]|\\[()]|\\q?quad|\\text\{ ?(?:or|and) ?\}|or|and){1,20}")
# An answer in <answer> tags or their like. The group is the content.
TAG = re.compile(
    r"(?is)(?:<(?:final[_ -]?)?answer>|\[ANSWER\]|<\|begin_of_box\|>)"
    rf"((?:(?!<answer>).){{0,{MAX_ANSWER_CHARS}}}?)(?:</(?:final[_ -]?)?answer>|\[/ANSWER\]|<\|end_of_box\|>)"
)
# A string in double or single quotes, with backslash escapes.
QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
# A key and its value: a string, a flat list or a bare literal. Fields are matched one by one, since one bad escape
# elsewhere in the reply would make a JSON parser fail.
JSON_FIELD = re.compile(
    rf"""(?s)[{{,]\s{{0,40}}["'](?P<key>[\w -]{{1,40}})["']\s{{0,8}}:\s{{0,40}}"""
    rf"""(?P<value>{QUOTED}|\[(?:{QUOTED}|[^\[\]{{}}"'])*+\]|[-+.\w]+(?=\s*[,}}]))"""
)
ANSWER_FIELD_NAME = re.compile(
    r"(?i)(?:(?:final|exact|short|correct|my)[_ -]?)?answers?|respuesta|réponse|antwort|resposta"
    r"|risposta|ответ|答案|答え|정답"
)

ADJECTIVE = r"(?:final|exact|short|correct|right|best|direct|revised|corrected|most likely|simple)"
WORD_FOR_ANSWER = (
    r"answers?|respuesta(?: final| correcta)?|réponse(?: finale| correcte)?|antwort|resposta(?: final| correta)?"
    r"|risposta(?: finale| corretta)?|antwoord|(?:правильный |окончательный )?ответ|odpowiedź|cevap|jawaban|đáp án"
    r"|(?:最终|正确|最終)?答案|答|答え|正解|回答|정답|답|الإجابة|الجواب|उत्तर|คำตอบ"
)
# A label such as "Answer:", which counts where it starts a line or a sentence; "final answer:", which counts anywhere;
# or GSM8K's "#### " before a number.
ANSWER_LABEL = re.compile(
    rf"(?im)(?:(?:^|(?<=[.!?|,;] )|(?<=[。，]))[ \t>#*_-]{{0,8}}(?:{ADJECTIVE} )?(?:{WORD_FOR_ANSWER})"
    rf"|\b{ADJECTIVE} answer)"
    r"(?P<with_confidence> (?:and|&) confidence)?(?: ?\([^()\n]{1,30}\))?[*_ ]{0,3}(?:[:：]|(?=\n))"
    r"|^#### (?=[-$]?\d[\d.,/]*$)"
)
# "The answer is" in several languages, but not after "if" or "whether".
ANSWER_PHRASE = re.compile(
    rf"(?i)(?:(?<!if )(?<!whether )\b(?:the|my|our) (?:{ADJECTIVE} ){{0,2}}|\b{ADJECTIVE} |^)answer"
    r"(?: to (?:the|this|that|your) (?:question|problem)| here)?[*_]{0,2} (?:is|would be|should be|must be)\b"
    r"|\b(?:respuesta(?: final| correcta)? es|réponse(?: finale| correcte)? est|antwort (?:ist|lautet)"
    r"|resposta(?: final| correta)? é|risposta(?: finale| corretta)? è|antwoord is|jawaban(?:nya)? adalah|đáp án là"
    r"|ответ [—–-]|الإجابة(?: الصحيحة)? هي|الجواب هو)(?!\w)"
    r"|答案(?:应该?)?[是为為选]|(?:答え|正解|回答)は|정답은|답은|คำตอบคือ"
)
# Words after "the answer is" that comment on the answer and do not give it, as in "the answer is based on".
COMMENT = re.compile(
    r"(?:not|no longer|in(?:correct|accurate)|correct|wrong|based|determined|derived|obtained|found|given|supported"
    r"|consistent|complex|complicated|unclear|subjective|dependent|helpful|quite|somewhat|a bit|more|because|that"
    r"|in the (?:text|passage|context|question)|nicht|pas)\b(?! than)|不"
)
# What is skipped between a marker and its answer: white space, colons, emphasis, and words such as "therefore".
FILLER = re.compile(
    r"(?:[\s:：、]|[*_]+(?=[\s:]|$)|(?:therefore|thus|clearly|indeed|simply|actually|as follows)\b,?){0,12}"
)
# Where an answer within a sentence ends: at the end of the sentence, before a reason such as ", because", or at a
# table's cell border. A full stop after an initial, a title or a short month name ends no sentence.
SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b(?:Dr|Mr|Ms|St|Mt|Jr|Sr|vs|ca))(?<!\b(?:Mrs|Jan|Feb|Aug|Sep|Oct|Nov|Dec))\.[*_]*(?=\s[^a-z]|\s*$)"
    r"|[!?](?=\s+[A-Z])|[。\n]|です|입니다"
    r"|,? because\b|, (?:since|as|which)\b| \| "
)
LINE_END = re.compile(r"\n| \| ")
# A line that starts the next part of the reply, such as "Explanation:".
NEXT_FIELD = re.compile(
    r"(?i)\n[ \t#*_]*(?:explanation|reason(?:ing)?|rationale|justification|sources?|note)[*_ ]*[:\n]"
)
BULLETED = re.compile(r"[ \t]*(?:[-*•]|\d{1,3}[.)]) ")
# The number at the end of "Answer and confidence: Paris, 90%".
TRAILING_CONFIDENCE = re.compile(r"(?:[,;]\s*|\s+)\(?\d{1,3}(?:\.\d+)? ?%?\)?[.*\s]*$")
MAX_PHRASE_WORDS = 6


def last_marker(text: str, span: Span) -> Marker | None:
    """Return the last marker within the span, or None. One that is inside a box, tag or JSON string does not count."""
    fields = list(JSON_FIELD.finditer(text, *span))
    answer_fields = [_json_marker(field) for field in fields if ANSWER_FIELD_NAME.fullmatch(field["key"])]
    boxes_and_tags = [*_box_markers(text, span), *_tag_markers(text, span)]
    ignored_spans = [marker.answer for marker in boxes_and_tags]
    if answer_fields:
        # A field of reasoning may quote an answer that the field `answer` does not give.
        ignored_spans += [Span(*field.span("value")) for field in fields]
    markers = [*boxes_and_tags, *answer_fields[-MAX_MARKERS:], *_markers_in_words(text, span)]
    for marker in sorted(markers, key=lambda marker: marker.whole.start, reverse=True):
        if not any(ignored.start <= marker.whole.start < ignored.end for ignored in ignored_spans):
            return marker
    return None


def _box_markers(text: str, span: Span) -> list[Marker]:
    """Return a marker for each LaTeX box that is closed."""
    boxes: list[Marker] = []
    for opening in list(BOX.finditer(text, *span))[-MAX_MARKERS:]:
        end = _closing_brace(text, opening.end(), min(span.end, opening.end() + MAX_ANSWER_CHARS))
        if end is None:
            continue
        box = Marker(Span(opening.start(), end + 1), Span(opening.end(), end), is_enclosed=True)
        # Boxes side by side, as in "3 or 4", are one answer.
        if boxes and BETWEEN_BOXES.fullmatch(text, boxes[-1].whole.end, box.whole.start):
            first = boxes.pop()
            if first.answer.of(text) != box.answer.of(text):
                both = Span(first.whole.start, box.whole.end)
                box = Marker(both, both, is_enclosed=True)
        boxes.append(box)
    return boxes


def _closing_brace(text: str, start: int, end: int) -> int | None:
    """Return the position of the brace that closes the one just before `start`. Escaped braces are skipped."""
    depth = 1
    for match in re.compile(r"\\.|[{}]").finditer(text, start, end):
        if match[0] == "{":
            depth += 1
        elif match[0] == "}":
            depth -= 1
        if depth == 0:
            return match.start()
    return None


def _tag_markers(text: str, span: Span) -> list[Marker]:
    tags = list(TAG.finditer(text, *span))[-MAX_MARKERS:]
    return [Marker(Span(*tag.span()), Span(*tag.span(1)), is_enclosed=True) for tag in tags]


def _json_marker(field: re.Match[str]) -> Marker:
    """Return the marker for a JSON field. Its answer is the value without quotes, and is empty for null."""
    start, end = field.span("value")
    if field["value"][0] in "\"'":
        start, end = start + 1, end - 1
    elif field["value"] in ("null", "None"):
        end = start
    return Marker(Span(*field.span()), Span(start, end), is_enclosed=True)


def _markers_in_words(text: str, span: Span) -> Iterator[Marker]:
    """Yield a marker for each label such as "Answer:", and each phrase such as "the answer is"."""
    for pattern, find_end in ((ANSWER_LABEL, _end_of_field), (ANSWER_PHRASE, _end_of_clause)):
        # The text is sliced, since ^ does not match at the position where a search is told to start.
        for cue in list(pattern.finditer(span.of(text)))[-MAX_MARKERS:]:
            start = span.start + cue.end()
            filler = FILLER.match(text, start, span.end)
            rest = Span(filler.end() if filler else start, span.end)
            if pattern is ANSWER_PHRASE and COMMENT.match(text, *rest):
                continue
            answer = trim(text, Span(rest.start, find_end(text, rest)), trailing=f"{BLANKS},;")
            if cue.groupdict().get("with_confidence") and (number := TRAILING_CONFIDENCE.search(text, *answer)):
                answer = Span(answer.start, number.start())
            yield Marker(
                Span(span.start + cue.start(), answer.end), _without_stray_marks(text, answer), is_enclosed=False
            )


def _end_of_field(text: str, rest: Span) -> int:
    """Return where the answer after a label ends: a phrase within its line, and anything longer at the next field."""
    line = Span(rest.start, _end_before(LINE_END, text, rest))
    if len(line.of(text).split()) > MAX_PHRASE_WORDS or _opens_a_block(line.of(text)):
        return _end_before(NEXT_FIELD, text, rest)
    return _end_of_clause(text, line)


def _end_of_clause(text: str, rest: Span) -> int:
    """Return where an answer in a sentence ends: with that sentence, or at the next field if it opens a block."""
    if _opens_a_block(text[rest.start : _end_before(LINE_END, text, rest)]):
        return _end_before(NEXT_FIELD, text, rest)
    return _end_before(SENTENCE_END, text, rest)


def _opens_a_block(line: str) -> bool:
    """Return whether the line starts a list, a displayed formula or a code block."""
    return bool(BULLETED.match(line)) or line.rstrip().endswith((":", "$$", "\\[")) or line.startswith("```")


def _end_before(pattern: re.Pattern[str], text: str, span: Span) -> int:
    """Return where the pattern first matches within the span, or else the span's end."""
    match = pattern.search(text, *span)
    return match.start() if match else span.end


def _without_stray_marks(text: str, answer: Span) -> Span:
    """Return the answer without the full stop of "B.", and without a ** whose other half is in the marker."""
    if len(answer.of(text)) == 2:
        answer = trim(text, answer, trailing=".")
    if answer.of(text).count("**") == 1:
        answer = trim(text, answer, leading="* ", trailing="* ")
    return answer
