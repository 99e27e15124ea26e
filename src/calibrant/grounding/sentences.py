"""Split a text into sentences, keeping their positions. Markdown's blocks are found here, and sentencex splits each."""

from collections.abc import Iterator

import regex
from sentencex import get_sentence_boundaries

from calibrant.judging.terms import CITATION
from calibrant.judging.wrapping import ASSENT, GREETING, Span

# What may open a line without being a part of what it says: a quote's mark, then a heading's or a list item's.
LINE_MARK = regex.compile(r"[ \t>]*(?:(?:#{1,6}|[-*+–]|\(?(?:\d{1,3}|[a-z])[.)])[ \t]+(?:\[[ xX]\] )?|[•‣◦·・][ \t]*)?")
# A fenced block of code; or a line, with any further lines that only carry on its sentence.
BLOCK = regex.compile(
    r"^[ \t]*(?P<code>```(?s:.*?)(?:\n[ \t]*```|\Z))|^.+(?:(?<![.!?:|]\s?)\n[ \t]*(?![a-z][.)] )\p{Ll}.*)*",
    regex.MULTILINE,
)
# What belongs to the sentence before it: closing emphasis, or a citation.
SENTENCE_TAIL = regex.compile(rf"(?:[*_]+(?=\s|$)| ?(?:{CITATION}))+")
# The same within a line, where it is hidden from the rules, which would take it for the start of a sentence.
CITED_AFTER_STOP = regex.compile(rf"(?<=[.!?。][\"”’)]?)(?: ?(?:{CITATION}))+")
# Abbreviations that the rules lack. The first kind stands before a number, and the second before anything.
ABBREVIATION = regex.compile(
    r"(?i)\b(?:approx|appr|ca|est|secs?|sect|paras?|arts?|ch|chap|cl|figs?|eq|tab|vols?|pp?|nos?|nr|ref|tel|ext|apt|ste"
    r"|min|max|avg|rev|ver|abs|reg|núm|pág|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|rs)\.\s*(?=[-~$€£§(]?\d)"
    r"|\b(?:approx|incl|excl|cf|viz|vs|resp|dept|bzw|ggf|vgl|z\. ?b|d\. ?h|sra?|mme)\.\s*"
)
# An abbreviation ends a sentence too if a word such as "The" or "Its" comes next.
AFTER_INITIALS = regex.compile(
    r"(?<=\b(?:(?:\p{L}\.){2,3}|(?:Inc|Ltd|Co|Corp|etc|Jr)\.) )"
    r"(?:The|It|Its|This|That|These|They|Their|There|He|She|His|Her|We|Our|You|However|But|In|On|For|If)\b"
)
POLITE = (
    rf"{ASSENT}|{GREETING}|thanks?(?: you)?(?: (?:so|very) much)?"
    r"(?: for (?:asking|reaching out|contacting us|your \w+|the question))?"
    r"|(?:(?:that['’]s|that is|what) an? )?(?:great|good|excellent|interesting) question|you['’]re welcome|my pleasure"
    r"|(?:i(?:['’]d be|['’]m| am| would be) )?(?:happy|glad) to (?:help|assist)(?: you)?(?: with (?:that|this))?"
    r"|i can help(?: you)? with (?:that|this)|good luck|enjoy|have an? (?:great|nice|good|wonderful) \w+|best regards"
    r"|(?:i )?hope (?:this|that|it)(?: \w+)? "
    r"(?:helps?|helped|(?:is|was) (?:helpful|useful)|answers your question)(?: you)?"
    r"|(?:(?:please )?(?:let me know|feel free to (?:ask|reach out)|(?:do not|don['’]t) hesitate to (?:ask|reach out))"
    r"|if you (?:have (?:any )?(?:other |more |further )?questions|need (?:anything else|(?:more|further) \w+))"
    r"|is there anything else|would you like (?:to know )?more)(?: (?:if|you|have|any|anything|other|more|further|else"
    r"|questions?|concerns|need|help|assistance|information|details|clarification|or|me|i|can|with|would|like|to|know"
    r"|there|is|today|additional|assist|just|ask|about|this|that))*"
    r"|espero que (?:esto |isso )?(?:te |le )?(?:ayude|ajude)|j['’]espère que cela (?:vous )?aide|ich hoffe, das hilft"
    r"|gracias|merci|danke|obrigad[oa]|grazie"
)
PLEASANTRY = regex.compile(rf"(?i)\W*+(?:(?:{POLITE})\b\W*+(?:and )?){{1,3}}")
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


def is_pleasantry(sentence: str) -> bool:
    """Whether a sentence is only polite, as "Great question!" and "I hope this helps." are, and so claims nothing."""
    return bool(PLEASANTRY.fullmatch(sentence))


def without_line_mark(claim: str) -> str:
    """Return a claim without its bullet or its number in a list."""
    mark = LINE_MARK.match(claim)
    return claim[mark.end() if mark else 0 :] or claim


def _sentences_of(text: str, start: int, end: int) -> Iterator[Span]:
    line = CITED_AFTER_STOP.sub(lambda mark: " " * len(mark[0]), text[start:end].replace("\n", " "))
    cuts = {boundary["start_index"] for boundary in get_sentence_boundaries(LANGUAGE, line)[1:]}
    cuts -= {abbreviation.end() for abbreviation in ABBREVIATION.finditer(line)}
    cuts |= {word.start() for word in AFTER_INITIALS.finditer(line)}
    position = start
    for cut in (start + cut for cut in sorted(cuts)):
        if tail := SENTENCE_TAIL.match(text, cut, end):
            cut = tail.end()
        # A full stop before a small letter ended an abbreviation that the rules do not know.
        if position < cut < end and not text[cut : cut + 1].islower():
            yield Span(position, cut)
            position = cut
    yield Span(position, end)


def _trimmed(text: str, span: Span) -> Span:
    written = span.of(text)
    return Span(span.end - len(written.lstrip()), span.start + len(written.rstrip()))
