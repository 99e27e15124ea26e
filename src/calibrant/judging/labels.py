"""Finds which of a question's labels (its allowed answers) a text names."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from calibrant.judging.wrapping import Span

SYNONYMS = {
    "True": ["yes", "sí", "oui", "ja", "sim", "sì", "да", "是", "是的", "对", "はい", "네"],
    "False": ["no", "non", "nein", "não", "nee", "нет", "否", "不是", "不对", "いいえ", "아니요"],
}
OPPOSITES = {"True": "False", "False": "True"}
# Maps the full-width characters of Chinese and Japanese text to their ASCII forms.
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {ord("。"): ord("."), ord("、"): ord(",")}
# LaTeX and Markdown.
MARKUP = re.compile(r"\\(?:boxed|text\w*|math\w+|[()\[\]])|[*`${}]")
SCALE = re.compile(r"(?<=\d)(?: ?/ ?| out of )\d+")  # the "/5" of "4/5"
MAX_READ_CHARS = 4000  # how much of the end of a text is searched for loose mentions
MAX_LEADING_WORDS = 12  # a mention that is not in the last sentence must have fewer words than this before it
LOOKBEHIND_CHARS = 30  # how far before a label a negation or another label is looked for
LETTER_LOOKBEHIND_CHARS = 20  # the same, for the words that introduce a letter

NOUN = r"(?:option|opción|opção|opzione|choice|letter|rating|score|label|verdict|category|class|grade)"
# Words that announce a label: "option:", "the rating is", "I choose".
CUE = (
    rf"(?i:\b{NOUN}(?: +(?:is|would be)\b| *[:=])|\bi(?:['’]d| would| will)? (?:choose|pick|select|go with)\b"
    rf"|(?:应该?|故|所以|因此|^)选择?)(?:[\s:\"'(\[]|(?i:{NOUN}\b))*"
)
# Words after a label that choose it: "is correct", "seems the best".
APPROVAL = r"[\s)\]]+(?i:(?:is|seems) (?:the |therefore |thus )*(?:correct|right|best)\b)"
# What may stand before a label that starts a line: brackets, quotes, or a word such as "Option".
LINE_OPENING = re.compile(rf"(?i)[\s(\[\"']*(?:(?:{NOUN}|选项) *\(?)?")
# What shows that a word stands by itself as a label: punctuation, the end of the line, or "because".
AFTER_A_LABEL = re.compile(r" *(?:[.,:;!)\]\"'\n(–—]|- |$|because\b|since\b|选项|です|입니다)")
# What joins two labels, as in "A or B" and "A, B".
CONJUNCTION = r"[\s)]*(?:[,/&]|(?i:,? ?(?:or|and)\b)|[或和])[\s(]*(?i:option +)?"
# Words that deny the label after them ("not a"), and words that deny the label before them ("is wrong").
NEGATION = re.compile(rf"(?i)(?:\bnot|n['’]t|\bnever|\bneither|\bnor|rather than|不是)(?: +(?:an?|be|{NOUN}))*[\s(]*$")
REJECTION = re.compile(
    r"(?i)[\s)]*(?:(?:is|are|would|does|can) ?(?:not|n['’]t)|is (?:incorrect|wrong|false|too)|cannot)\b"
)
# A capital letter may be a unit, a variable or a vitamin. It names an option only after such words.
BEFORE_A_LETTER = re.compile(
    rf"(?i)(?:^|[,:.\n]|\b(?:{NOUN}|is|be|it['’]s|believe|think|say|guess|probably|likely|so|thus|therefore|but|with|pick"
    r"|choose|select)|[是为选は])\s*$|(?<![\w)])\(\s*$"
)
# What shows that a letter is a symbol in a formula, or part of a contraction.
AFTER_A_SYMBOL = re.compile(r" *[=+*/^_<>≈×·°]|\(|['’]\w| [-−] *\d")


class LabelMatch(NamedTuple):
    label: str
    span: Span  # where the text names it


def read_label(text: str, labels: Sequence[str], options: Sequence[str] | None = None) -> str | None:
    """Return the label that the text gives as its answer, or None if it gives none or more than one."""
    match = find_label(text, labels, options)
    return match.label if match else None


def find_label(text: str, labels: Sequence[str], options: Sequence[str] | None = None) -> LabelMatch | None:
    """Return the same label as `read_label`, with the span where the text names it."""
    return _find_label(text, tuple(labels), tuple(options or ()))


@lru_cache(maxsize=2**16)
def _find_label(text: str, labels: tuple[str, ...], options: tuple[str, ...]) -> LabelMatch | None:
    """Return the label that the whole text spells, or else the one that a search within it finds."""
    spellings = {_normalise(word): label for label in labels for word in (*SYNONYMS.get(label, ()), label)}
    option_texts: dict[str, str] = {}
    for option, label in reversed(list(zip(options, labels, strict=False))):  # of two equal options, the first wins
        option_texts[_normalise(option)] = label
    whole_text = _normalise(text)
    if exact := spellings.get(whole_text) or option_texts.get(whole_text):
        return LabelMatch(exact, Span(0, len(text)))
    # Characters are replaced one for one, so that positions in the text stay the same.
    plain = text.translate(FULL_WIDTH)
    for pattern in (MARKUP, SCALE):
        plain = pattern.sub(lambda match: " " * len(match[0]), plain)
    return _LabelFinder(spellings, option_texts).find(plain)


class _LabelFinder:
    """Finds a question's labels within a longer text, by any of their spellings or by their options' texts."""

    def __init__(self, spellings: dict[str, str], option_texts: dict[str, str]) -> None:
        self._spellings = spellings
        self._option_texts = option_texts
        words = [_pattern_for(word) for word in sorted(spellings, key=len, reverse=True)]
        # Any spelling, as group 1, where it is not part of a longer word or number.
        self._any_label = (
            rf"(?<![A-Za-zÀ-я\d_-])(?<!\d\.)({'|'.join(words)})(?![A-Za-zÀ-я\d_]|-\w|[.,]\d|[<>]\w|[+#](?!\w))"
        )

    def find(self, text: str) -> LabelMatch | None:
        """Return the label that the text names: the last with a cue, else one that opens it, else its only mention."""
        cued = [*re.finditer(CUE + self._any_label, text), *re.finditer(self._any_label + APPROVAL, text)]
        cued = [match for match in cued if self._is_label(text, match) and not self._is_denied(text, match.span(1))]
        if cued:
            return self._if_unambiguous(text, max(cued, key=lambda match: match.start(1)))
        line_starts = [line.start() for line in re.finditer(r"(?m)^(?=.)", text)]
        openings = [match for start in line_starts if (match := self._label_starting_line(text, start))]
        if len({self._label_of(match) for match in openings}) > 1:
            return None  # the text goes through the options, one to a line
        if openings and "\n" not in text[: openings[0].start()]:
            return self._if_unambiguous(text, openings[0])
        return self._only_mention(text)

    def _label_of(self, match: re.Match[str]) -> str:
        return self._spellings[_normalise(match[1])]

    def _label_starting_line(self, text: str, line_start: int) -> re.Match[str] | None:
        lead = LINE_OPENING.match(text, line_start)
        match = re.compile(self._any_label).match(text, lead.end() if lead else line_start)
        return match if match and AFTER_A_LABEL.match(text, match.end()) else None

    def _if_unambiguous(self, text: str, match: re.Match[str]) -> LabelMatch | None:
        """Return the matched label, unless it is joined to another or is followed by another option's text."""
        label = self._label_of(match)
        start, end = match.span(1)
        after = re.compile(CONJUNCTION + self._any_label).match(text, end)
        before = re.compile(rf"{self._any_label}{CONJUNCTION}$").search(text, max(start - LOOKBEHIND_CHARS, 0), start)
        for other in (after, before):
            if other and self._label_of(other) != label and self._is_label(text, other):
                return None
        rest_of_line = text[end:].partition("\n")[0].lstrip(" .:)-")
        quoted_label = self._option_texts.get(_normalise(rest_of_line))
        return LabelMatch(label, Span(start, end)) if quoted_label in (None, label) else None

    def _only_mention(self, text: str) -> LabelMatch | None:
        """Return the one label that the text mentions without denying it, near its start or in its last sentence."""
        start = max(len(text) - MAX_READ_CHARS, 0)
        by_option_text = self._options_in(text, start)
        by_spelling = [
            LabelMatch(self._label_of(match), Span(*match.span()))
            for match in re.compile(self._any_label).finditer(text, start)
            if self._stands_alone(text, match)
            and not any(option.span.start <= match.start() < option.span.end for option in by_option_text)
        ]
        mentions = []
        for label, span in by_spelling + by_option_text:
            if not self._is_denied(text, span):
                mentions.append(LabelMatch(label, span))
            elif label in OPPOSITES and NEGATION.search(text, max(span.start - LOOKBEHIND_CHARS, 0), span.start):
                mentions.append(LabelMatch(OPPOSITES[label], span))  # "not true" means False
        if len({mention.label for mention in mentions}) != 1:
            return None
        last = max(mentions, key=lambda mention: mention.span)
        if re.compile(CONJUNCTION + self._any_label).match(text, last.span.end):
            return None
        in_last_sentence = not re.compile(r"[.!?\n]\s+\w").search(text, last.span.end)
        is_near_start = len(text[: last.span.start].split()) < MAX_LEADING_WORDS
        return last if in_last_sentence or is_near_start else None

    def _options_in(self, text: str, start: int) -> list[LabelMatch]:
        """Return the label of each option whose whole text occurs from `start` on."""
        options = [re.escape(option) for option in sorted(self._option_texts, key=len, reverse=True) if option]
        if not options:
            return []
        pattern = re.compile(rf"(?i)(?<![A-Za-z\d.,-])(?:{'|'.join(options)})(?![A-Za-z\d]|[.,]\d)")
        mentions = []
        for match in pattern.finditer(text, start):
            if label := self._option_texts.get(_normalise(match[0])):
                mentions.append(LabelMatch(label, Span(*match.span())))
        return mentions

    @staticmethod
    def _is_denied(text: str, span: tuple[int, int]) -> bool:
        start, end = span
        return bool(NEGATION.search(text, max(start - LOOKBEHIND_CHARS, 0), start) or REJECTION.match(text, end))

    @staticmethod
    def _is_label(text: str, match: re.Match[str]) -> bool:
        """Return whether the match is a label, and not the ordinary word "A", "I" or "no", or a formula's symbol."""
        word, end = match[1], match.end(1)
        if word in ("A", "I", "a", "i") or word.lower() in SYNONYMS["False"]:
            return bool(AFTER_A_LABEL.match(text, end) or re.compile(r" +(?:is|seems|or|and|fits)\b").match(text, end))
        return not (len(word) == 1 and word.isalpha() and AFTER_A_SYMBOL.match(text, end))

    def _stands_alone(self, text: str, match: re.Match[str]) -> bool:
        """Return whether a match that has no cue names a label. A single letter needs the right words before it."""
        word, start = match[1], match.start(1)
        is_letter = len(word) == 1 and word.isalpha()
        if not is_letter:
            return self._is_label(text, match)
        if not word.isascii() or not BEFORE_A_LETTER.search(text[max(start - LETTER_LOOKBEHIND_CHARS, 0) : start]):
            return False
        if text[start - 1 : start] == "(":
            return True
        return word.isupper() and self._is_label(text, match)


def _normalise(text: str) -> str:
    """Return the text without case, surrounding punctuation, or the ".0" of a whole number."""
    stripped = text.translate(FULL_WIDTH).casefold().strip(" \t\n*`\"'()[].!$")
    return re.sub(r"^(-?\d+)\.0+$", r"\1", stripped).replace("_", " ")


def _pattern_for(word: str) -> str:
    """Return a pattern for the word. A single letter matches in lower case only before a bracket or at the end."""
    if len(word) == 1 and word.isalpha() and word.isascii():
        return rf"{word.upper()}|{word}(?=\)|\W*$)"
    return "(?i:" + "[ _]".join(map(re.escape, word.split(" "))) + ")"


def named_labels(rows: pl.DataFrame, column: str) -> pl.Series:
    """Return the one of each row's `labels` that its text in this column names, or null."""
    labels_read = [
        read_label(text, labels, options) if text and labels else None
        for text, labels, options in rows.select(column, "labels", "options").iter_rows()
    ]
    return pl.Series(column, labels_read, pl.String)
