"""The words, numbers and names of a text, in a form that compares equal across spellings."""

from functools import cached_property, lru_cache
from itertools import pairwise

import regex

from calibrant.judging.numerals import plain_numerals
from calibrant.judging.terms import FUNCTION_WORDS, LETTER, NOISE, UNSPACED, stem

TOKEN = regex.compile(
    rf"(?V1)(?P<unspaced>[{UNSPACED}]+)"
    r"|(?P<hour>\d\d?)(?::(?P<minute>\d\d?)(?!\d))? ?(?i:(?P<half>[ap])\.?m)\b|(?P<hour>\d\d?):(?P<minute>\d\d?)(?!\d)"
    r"|(?P<number>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:[.·]\d+|,\d\d?(?![\d,]))?|(?<![\w.])\.\d+)(?:st|nd|rd|th)?"
    rf"|{LETTER}+(?:['’]{LETTER}+)?"
)
NEGATION = regex.compile(
    r"(?i)not|no|never|neither|nor|none|without|cannot|\w+n['’]t|nicht|kein\w{0,2}|pas|nunca|не|нет"
)
UNSPACED_NEGATION = regex.compile("不|没有|未|ない|ません|않")
NOT = "not"  # stands for every negation
SENTENCE_START = regex.compile(r"(?r)(?:^|[.!?:\n])[\W_]*\Z")
MAX_OPENING_CHARS = 8  # of the marks between a sentence's start and its first word


class Words:
    """A text as tokens. A word is its stem, a number its value, and a script without spaces its pairs of characters.

    Attributes:
        tokens: All of them, in order.
        content: Those that are no function word and no negation, in order.
        written: For each of those, how it was first written, in lower case.
    """

    def __init__(self, text: str) -> None:
        self.tokens: list[str] = []
        self.content: list[str] = []
        self.written: dict[str, str] = {}
        self.numbers: set[str] = set()
        self.names: set[str] = set()
        text = plain_numerals(NOISE.sub(" ", text))
        for match in TOKEN.finditer(text):
            if match["unspaced"]:
                self._add_unspaced(match[0])
            elif match["hour"] or match["number"]:
                self._add_numbers(match)
            else:
                self._add_word(match)

    @cached_property
    def pairs(self) -> set[tuple[str, ...]]:
        return set(pairwise(self.tokens))

    @cached_property
    def triples(self) -> set[tuple[str, ...]]:
        return set(zip(self.tokens, self.tokens[1:], self.tokens[2:], strict=False))

    @property
    def is_negative(self) -> bool:
        return NOT in self.tokens

    def _add(self, token: str, written: str) -> None:
        self.tokens.append(token)
        self.content.append(token)
        self.written.setdefault(token, written.lower())

    def _add_unspaced(self, run: str) -> None:
        if UNSPACED_NEGATION.search(run):
            self.tokens.append(NOT)
        for start in range(max(len(run) - 1, 1)):
            self._add(run[start : start + 2], run[start : start + 2])

    def _add_numbers(self, match: regex.Match[str]) -> None:
        """A time is its hour out of 24, and its minutes unless they are 0. So 4 pm is 16:00."""
        if match["number"]:
            numbers = [plain_number(match["number"])]
        else:
            hour = int(match["hour"])
            if match["half"]:
                hour = hour % 12 + (12 if match["half"] in "pP" else 0)
            minute = int(match["minute"] or 0)
            numbers = [str(hour), str(minute)] if minute else [str(hour)]
        for number in numbers:
            self._add(number, number)
        self.numbers.update(numbers)

    def _add_word(self, match: regex.Match[str]) -> None:
        word = match[0]
        token, is_content = _read_word(word)
        if not is_content:
            self.tokens.append(token)
            return
        self._add(token, word)
        if word[0].isupper():
            before = match.string[max(match.start() - MAX_OPENING_CHARS, 0) : match.start()]
            if not SENTENCE_START.search(before):
                self.names.add(token)


@lru_cache(maxsize=2**16)
def _read_word(word: str) -> tuple[str, bool]:
    """Return a word's token, and whether it carries content."""
    if NEGATION.fullmatch(word):
        return NOT, False
    if word.lower() in FUNCTION_WORDS:
        return word.lower(), False
    return stem(word), True


def plain_number(written: str) -> str:
    """Return a number without its thousands marks or needless zeros: 1,200.50 and 1200,5 are both 1200.5."""
    digits = regex.sub(r",(?=\d{3})", "", written).replace(",", ".").replace("·", ".")
    whole, _, decimals = digits.partition(".")
    return f"{whole.lstrip('0') or 0}.{decimals.rstrip('0')}".removesuffix(".")
