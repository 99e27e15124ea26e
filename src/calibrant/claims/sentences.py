"""Split a text into sentences, keeping their positions. Markdown's blocks are found here, and sentencex splits each."""

from collections.abc import Iterator

import regex
from sentencex import get_sentence_boundaries

from calibrant.judging.wrapping import Span

# What may open a line without being a part of what it says: a quote's mark, then a heading's or a list item's.
LINE_MARK = regex.compile(r"[ \t>]*(?:(?:#{1,6}|[-*+–]|\(?(?:\d{1,3}|[a-z])[.)])[ \t]+(?:\[[ xX]\] )?|[•‣◦·・][ \t]*)?")
# A fenced block of code; or a line, with any further lines that only carry on its sentence.
BLOCK = regex.compile(
    r"^[ \t]*(?P<code>```(?s:.*?)(?:\n[ \t]*```|\Z))|^.+(?:(?<![.!?:|]\s?)\n[ \t]*(?![a-z][.)] )\p{Ll}.*)*",
    regex.MULTILINE,
)
# What belongs to the sentence before it: closing emphasis, or a citation.
SENTENCE_TAIL = regex.compile(r"[*_]+(?=\s|$)|(?: ?\[\^?\d{1,3}\^?\])+")
HAS_CONTENT = regex.compile(r"[\p{L}\p{N}]")
# English's rules know the most abbreviations, and every script's sentence marks.
LANGUAGE = "en"


def split_sentences(text: str) -> list[Span]:
    """Return the position of each sentence, heading, list item, table row and block of code, in order."""
    spans = []
    for block in BLOCK.finditer(text):
        if block["code"]:
            spans.append(Span(*block.span("code")))
            continue
        mark = LINE_MARK.match(text, block.start(), block.end())
        start = mark.end() if mark else block.start()
        is_table_row = text.startswith("|", start)
        spans += [Span(start, block.end())] if is_table_row else _sentences_of(text, start, block.end())
    return [_trimmed(text, span) for span in spans if HAS_CONTENT.search(text, *span)]


def without_line_mark(claim: str) -> str:
    """Return a claim without its bullet or its number in a list."""
    mark = LINE_MARK.match(claim)
    return claim[mark.end() if mark else 0 :] or claim


def _sentences_of(text: str, start: int, end: int) -> Iterator[Span]:
    position = start
    for boundary in get_sentence_boundaries(LANGUAGE, text[start:end].replace("\n", " "))[1:]:
        cut = start + boundary["start_index"]
        if tail := SENTENCE_TAIL.match(text, cut, end):
            cut = tail.end()
        # A full stop before a small letter ended an abbreviation that the rules do not know.
        if cut > position and not text[cut : cut + 1].islower():
            yield Span(position, cut)
            position = cut
    yield Span(position, end)


def _trimmed(text: str, span: Span) -> Span:
    written = span.of(text)
    return Span(span.end - len(written.lstrip()), span.start + len(written.rstrip()))
