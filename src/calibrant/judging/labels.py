"""Which of the allowed answers a text names."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from calibrant.judging.wrapping import Span

SYNONYMS = {
    "True": ["yes", "sí", "oui", "ja", "sim", "sì", "да", "是", "是的", "对", "はい", "네"],
    "False": ["no", "non", "nein", "não", "nee", "нет", "否", "不是", "不对", "いいえ", "아니요"],
}
OPPOSITES = {"True": "False", "False": "True"}
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {ord("。"): ord("."), ord("、"): ord(",")}
MARKUP = re.compile(r"\\(?:boxed|text\w*|math\w+|[()\[\]])|[*`${}]")
SCALE = re.compile(r"(?<=\d)(?: ?/ ?| out of )\d+")
LONGEST_READ = 4000  # characters, at the end of a text
FEW_WORDS = 12

NOUN = r"(?:option|opción|opção|opzione|choice|letter|rating|score|label|verdict|category|class|grade)"
CUE = (
    rf"(?i:\b{NOUN}(?: +(?:is|would be)\b| *[:=])|\bi(?:['’]d| would| will)? (?:choose|pick|select|go with)\b"
    rf"|(?:应该?|故|所以|因此|^)选择?)(?:[\s:\"'(\[]|(?i:{NOUN}\b))*"
)
APPROVAL = r"[\s)\]]+(?i:(?:is|seems) (?:the |therefore |thus )*(?:correct|right|best)\b)"
OPENING = re.compile(rf"(?i)[\s(\[\"']*(?:(?:{NOUN}|选项) *\(?)?")
CLOSED = re.compile(r" *(?:[.,:;!)\]\"'\n(–—]|- |$|because\b|since\b|选项|です|입니다)")
JOINED = r"[\s)]*(?:[,/&]|(?i:,? ?(?:or|and)\b)|[或和])[\s(]*(?i:option +)?"
NEGATION = re.compile(rf"(?i)(?:\bnot|n['’]t|\bnever|\bneither|\bnor|rather than|不是)(?: +(?:an?|be|{NOUN}))*[\s(]*$")
REJECTION = re.compile(
    r"(?i)[\s)]*(?:(?:is|are|would|does|can) ?(?:not|n['’]t)|is (?:incorrect|wrong|false|too)|cannot)\b"
)
# A capital letter may be a unit, a variable or a vitamin. It names an option only after such words.
BEFORE_A_LETTER = re.compile(
    rf"(?i)(?:^|[,:.\n]|\b(?:{NOUN}|is|be|it['’]s|believe|think|say|guess|probably|likely|so|thus|therefore|but|with|pick"
    r"|choose|select)|[是为选は])\s*$|(?<![\w)])\(\s*$"
)
AFTER_A_SYMBOL = re.compile(r" *[=+*/^_<>≈×·°]|\(|['’]\w| [-−] *\d")


class Named(NamedTuple):
    label: str
    span: Span  # where the text names it


def read_label(text: str, labels: Sequence[str], options: Sequence[str] | None = None) -> str | None:
    """The label that the text gives as its answer. None if it gives none, or more than one."""
    named = find_label(text, labels, options)
    return named.label if named else None


def find_label(text: str, labels: Sequence[str], options: Sequence[str] | None = None) -> Named | None:
    """As `read_label`, with the place where the text names it."""
    return _find_label(text, tuple(labels), tuple(options or ()))


@lru_cache(maxsize=2**16)
def _find_label(text: str, labels: tuple[str, ...], options: tuple[str, ...]) -> Named | None:
    spellings = {_bare(word): label for label in labels for word in (*SYNONYMS.get(label, ()), label)}
    texts = {_bare(option): label for option, label in reversed([*zip(options, labels, strict=False)])}
    if whole := spellings.get(_bare(text)) or texts.get(_bare(text)):
        return Named(whole, Span(0, len(text)))
    # Characters are replaced one for one, so that places in the text hold.
    plain = text.translate(FULL_WIDTH)
    for pattern in (MARKUP, SCALE):
        plain = pattern.sub(lambda found: " " * len(found[0]), plain)
    return _Choices(spellings, texts).named_in(plain)


class _Choices:
    """A question's labels, by each of their spellings and by their options' texts."""

    def __init__(self, spellings: dict[str, str], texts: dict[str, str]) -> None:
        self._spellings, self._texts = spellings, texts
        words = [_spelled(word) for word in sorted(spellings, key=len, reverse=True)]
        self._any = rf"(?<![A-Za-zÀ-я\d_-])(?<!\d\.)({'|'.join(words)})(?![A-Za-zÀ-я\d_]|-\w|[.,]\d)"

    def named_in(self, text: str) -> Named | None:
        """From the clearest way to name a label, to the loosest."""
        cued = [*re.finditer(CUE + self._any, text), *re.finditer(self._any + APPROVAL, text)]
        if cued := [
            found for found in cued if self._is_label(text, found) and not self._is_denied(text, found.span(1))
        ]:
            return self._alone(text, max(cued, key=lambda found: found.start(1)))
        openings = [found for line in re.finditer(r"(?m)^(?=.)", text) if (found := self._opening(text, line.start()))]
        if len({self._label(found) for found in openings}) > 1:
            return None  # it goes through the options
        if openings and not text[: openings[0].start()].count("\n"):
            return self._alone(text, openings[0])
        return self._mentioned(text)

    def _label(self, found: re.Match[str]) -> str:
        return self._spellings[_bare(found[1])]

    def _opening(self, text: str, line_start: int) -> re.Match[str] | None:
        lead = OPENING.match(text, line_start)
        found = re.compile(self._any).match(text, lead.end() if lead else line_start)
        return found if found and CLOSED.match(text, found.end()) else None

    def _alone(self, text: str, found: re.Match[str]) -> Named | None:
        """The label, unless it is one of two, or is followed by another option's text."""
        label, (start, end) = self._label(found), found.span(1)
        after = re.compile(JOINED + self._any).match(text, end)
        before = re.compile(rf"{self._any}{JOINED}$").search(text, max(start - 30, 0), start)
        if any(other and self._label(other) != label and self._is_label(text, other) for other in (after, before)):
            return None
        following = self._texts.get(_bare(text[end:].partition("\n")[0].lstrip(" .:)-")))
        return Named(label, Span(start, end)) if following in (None, label) else None

    def _mentioned(self, text: str) -> Named | None:
        """The one label that the text speaks of without denying it. In a longer text, the last sentence must."""
        start = max(len(text) - LONGEST_READ, 0)
        by_text = self._options_in(text, start)
        by_label = [
            Named(self._label(found), Span(*found.span()))
            for found in re.compile(self._any).finditer(text, start)
            if self._stands_alone(text, found) and not any(s <= found.start() < e for _, (s, e) in by_text)
        ]
        mentions = []
        for label, span in by_label + by_text:
            if not self._is_denied(text, span):
                mentions.append(Named(label, span))
            elif label in OPPOSITES and NEGATION.search(text, max(span.start - 30, 0), span.start):
                mentions.append(Named(OPPOSITES[label], span))
        if len({each.label for each in mentions}) != 1:
            return None
        last = max(mentions, key=lambda each: each.span)
        if re.compile(JOINED + self._any).match(text, last.span.end):
            return None
        in_last_sentence = not re.compile(r"[.!?\n]\s+\w").search(text, last.span.end)
        return last if in_last_sentence or len(text[: last.span.start].split()) < FEW_WORDS else None

    def _options_in(self, text: str, start: int) -> list[Named]:
        options = [re.escape(option) for option in sorted(self._texts, key=len, reverse=True) if option]
        if not options:
            return []
        pattern = re.compile(rf"(?i)(?<![A-Za-z\d.,-])(?:{'|'.join(options)})(?![A-Za-z\d]|[.,]\d)")
        found = ((self._texts.get(_bare(each[0])), Span(*each.span())) for each in pattern.finditer(text, start))
        return [Named(label, span) for label, span in found if label]

    @staticmethod
    def _is_denied(text: str, span: tuple[int, int]) -> bool:
        start, end = span
        return bool(NEGATION.search(text, max(start - 30, 0), start) or REJECTION.match(text, end))

    @staticmethod
    def _is_label(text: str, found: re.Match[str]) -> bool:
        """Not the words A, I or no, nor a symbol in a formula."""
        word, end = found[1], found.end(1)
        if word in ("A", "I", "a", "i") or word.lower() in SYNONYMS["False"]:
            return bool(CLOSED.match(text, end) or re.compile(r" +(?:is|seems|or|and|fits)\b").match(text, end))
        return not (len(word) == 1 and word.isalpha() and AFTER_A_SYMBOL.match(text, end))

    def _stands_alone(self, text: str, found: re.Match[str]) -> bool:
        word, start = found[1], found.start(1)
        if len(word) == 1 and word.isalpha():
            if not word.isascii() or not BEFORE_A_LETTER.search(text[max(start - 20, 0) : start]):
                return False
            return word.isupper() and self._is_label(text, found) if text[start - 1 : start] != "(" else True
        return self._is_label(text, found)


def _bare(text: str) -> str:
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text.translate(FULL_WIDTH).casefold().strip(" \t\n*`\"'()[].!$"))


def _spelled(word: str) -> str:
    """A pattern for the word. A single letter counts in lower case only before a bracket or at the end."""
    if len(word) == 1 and word.isalpha() and word.isascii():
        return rf"{word.upper()}|{word}(?=\)|\W*$)"
    return f"(?i:{re.escape(word)})"
