"""The words, values and names of a text, in a form that compares equal across spellings."""

from functools import cached_property, lru_cache
from itertools import pairwise

import regex

from calibrant.judging.terms import FUNCTION_WORDS, LETTER, NOISE, UNSPACED, stem
from calibrant.values.numerals import plain_numerals
from calibrant.values.polarity import UNSPACED_NEGATION, is_negation
from calibrant.values.reading import find_values
from calibrant.values.texts import SIGN
from calibrant.values.value import Value

TOKEN = regex.compile(
    rf"(?V1)(?P<unspaced>[{UNSPACED}]+)|[Nn]on(?=refund|toxic|profit|smok|exist|stop|neg|trans|lin|stand|resid)"
    rf"|{LETTER}+(?:['’]{LETTER}+)?{SIGN}?"
)
NOT = "not"  # stands for every negation
DENIES_NOTHING = regex.compile(
    r"(?i)(?<=whether or )not|rather(?! than)|instead(?! of)|not (?:only|just)\b|no\.? ?\d|no (?:more|less|fewer) than"
)
SENTENCE_START = regex.compile(r"(?r)(?:^|[.!?:\n])[\W_]*\Z")
MAX_OPENING_CHARS = 8  # of the marks between a sentence's start and its first word


class Words:
    """A text as tokens.

    A word is its stem, a value its figures and its unit, and a script without spaces its pairs of characters.

    Attributes:
        text: The text without its citations, and with its numbers in digits.
        tokens: All of them, in order.
        content: Those that are no function word and no negation, in order.
        written: For each of those, how it was first written, in lower case.
        parts: The same as `tokens`, but with each value whole.
    """

    def __init__(self, text: str) -> None:
        self.text = plain_numerals(NOISE.sub("", text)).strip()
        self.tokens: list[str] = []
        self.content: list[str] = []
        self.written: dict[str, str] = {}
        self.numbers: set[str] = set()
        self.names: set[str] = set()
        self.parts: list[str | Value] = []
        self.values = find_values(self.text)
        position = 0
        for value in self.values:
            self._add_words(position, value.start)
            self._add_value(value)
            position = value.end
        self._add_words(position, len(self.text))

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

    def _add_words(self, start: int, end: int) -> None:
        first = len(self.tokens)
        for match in TOKEN.finditer(self.text, start, end):
            if match["unspaced"]:
                self._add_unspaced(match[0])
            else:
                self._add_word(match)
        self.parts += self.tokens[first:]

    def _add_unspaced(self, run: str) -> None:
        for index, piece in enumerate(UNSPACED_NEGATION.split(run)):
            if index:
                self.tokens.append(NOT)
            for start in range(max(len(piece) - 1, 1) if piece else 0):
                self._add(piece[start : start + 2], piece[start : start + 2])

    def _add_value(self, value: Value) -> None:
        self.parts.append(value)
        if value.comparison:
            self.tokens.append(value.comparison)
        for figure in regex.findall(r"\d+|\D+", value.figures[0]) if value.is_word else value.figures:
            if figure.isalpha():
                self._add(stem(figure), figure)
            elif figure != "/":
                self._add(figure, figure)
                self.numbers.add(figure)
        if value.units:
            self._add(stem(value.unit_name), value.unit_name)

    def _add_word(self, match: regex.Match[str]) -> None:
        word = match[0]
        token, is_content = _read_word(word)
        if not is_content:
            if token != NOT or not DENIES_NOTHING.match(self.text, match.start()):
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
    if is_negation(word.lower()):
        return NOT, False
    if word.lower() in FUNCTION_WORDS:
        return word.lower(), False
    return stem(word), True
