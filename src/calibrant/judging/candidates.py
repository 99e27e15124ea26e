"""Finds the list that a mention is an item of, such as "Lisbon or Porto" or "Lisbon, Porto, Braga".

An answer that gives the gold among other candidates has not committed to it.
"""

from collections.abc import Collection
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import polars as pl
import regex

from calibrant.judging.mentions import is_year
from calibrant.judging.terms import UNSPACED, Passage, Term, fold

HEDGES = frozenset({"maybe", "perhaps", "possibly", "else", "even"})
INTERJECTIONS = frozenset(
    """yes no well oh ah hmm okay ok sure certainly actually honestly probably clearly obviously definitely however
    thanks thank please sorry hello hi so now anyway basically personally answer maybe perhaps possibly easy
    think believe say know guess help hope happy glad asking question course correct final likely pretty""".split()  # noqa: SIM905
)
QUOTES = r"[\"'“”‘’*]*"
SMALL_WORDS = r"(?:\s|[,\"'“‘*]|\b(?:maybe|perhaps|possibly|else|even|in|the|an?|it|could|might|be)\b)*"
# What stands between two alternatives: "or", ", maybe" or a slash.
EITHER_OR = regex.compile(
    rf"(?i){QUOTES}(?:[,(\s]+(?:or|ou|oder|или|oppure)\b|[,.?]? (?:maybe|perhaps|possibly)\b){SMALL_WORDS}| o | ?/ ?"
)
RANGE = regex.compile(r" ?[-–] ?| to ")
# What stands between the items of a plain list: a comma, a semicolon, "and" or a line break.
LIST_SEPARATOR = regex.compile(rf"{QUOTES}(?:[,;] ?(?:and )?| and |\.? *\n)(?:[\s\"'“‘*•-]|the )*")
# The "1. " that starts a line of a numbered list.
ITEM_NUMBER = regex.compile(r"(?<=(?:^|\n) *)\d{1,2}[.)] ")
# What may stand between the words of one name: spaces, hyphens, "of" or "van", or the full stop of an initial.
CONNECTOR = regex.compile(r"(?i)[ -]*(?:(?:of|de|da|van|von|the) +)*|\. ?")
# "Or" in Chinese, Japanese and Korean, and the comma that their lists use.
UNSPACED_OR = r"或者?是?|还是|または|あるいは|もしくは|か(?=[\p{Han}\p{Katakana}])|、|또는"
SENTENCE_CONTINUES = regex.compile(r"\W{0,3} \p{Ll}")
MAX_ITEMS = 50
MAX_PHRASE_REACH = 10  # how many terms a phrase may extend in each direction
MAX_ADDRESS_PARTS = 4
UNSPACED_CONTEXT_CHARS = 5  # how far around a mention an unspaced "or" is looked for
NATIONS = ("US", "USA", "UK", "United States", "United Kingdom")
OTHER_REGIONS = ("England", "Scotland", "Wales", "Netherlands")

Phrase = tuple[Term, Term]  # its first and its last term


class Listing(NamedTuple):
    """The list around a mention."""

    others: list[Term]  # the last term of each other item
    start: int
    end: int
    is_either_or: bool  # its items are alternatives, as in "Lisbon or Porto"
    is_address: bool  # its items name one place, as in "Austin, Texas, USA"


def phrase_around(term: Term, passage: Passage, members: Collection[Term]) -> Phrase:
    """Return the first and last term of the name, or the run of `members`, that a term is part of."""
    terms = passage.content

    def is_joined(first: Term, second: Term) -> bool:
        gap = passage.between(first, second)
        ends_a_sentence = gap.startswith(".") and len(first.written) > 2
        both_belong = all(word in members or word.is_name for word in (first, second))
        return both_belong and not ends_a_sentence and bool(CONNECTOR.fullmatch(gap))

    first = last = index = passage.indices[term]
    while first > max(index - MAX_PHRASE_REACH, 0) and is_joined(terms[first - 1], terms[first]):
        first -= 1
    while last < min(index + MAX_PHRASE_REACH, len(terms) - 1) and is_joined(terms[last], terms[last + 1]):
        last += 1
    return terms[first], terms[last]


def list_around(term: Term, passage: Passage, members: Collection[Term]) -> Listing:
    """Return the list that the term's phrase is an item of. If there is no list, it has no `others`."""
    phrase = phrase_around(term, passage, members)
    items, gaps = [phrase], []
    for step in (1, -1):
        item = phrase
        while len(items) < MAX_ITEMS and (neighbour := _next_item(item, step, passage)):
            item, gap = neighbour
            items.append(item)
            gaps.append(gap)
    items.sort(key=lambda item: item[0].start)
    # A comma also sets off a phrase within a sentence, as in "In Portugal, Lisbon is largest".
    if (
        len(items) == 2
        and gaps[0].strip("\"'“”‘’* ") in (",", ", the")
        and SENTENCE_CONTINUES.match(passage.text, items[1][1].end)
    ):
        items, gaps = [phrase], []
    # Digits at the end of a name are a footnote's number.
    names = [passage.text[first.start : last.end].rstrip("0123456789") for first, last in items]
    ends_in_region = is_region(names[-1]) and (not is_region(names[0]) or names[-1] in NATIONS)
    return Listing(
        others=[last for first, last in items if (first, last) != phrase],
        start=items[0][0].start,
        end=items[-1][1].end,
        is_either_or=any(not LIST_SEPARATOR.fullmatch(gap) for gap in gaps),
        is_address=0 < len(gaps) < MAX_ADDRESS_PARTS and set(gaps) == {", "} and ends_in_region,
    )


def has_unspaced_rival(mention: Term, gold_term: Term, answer: Passage) -> bool:
    """Return whether the mention is joined to another by "or" or a list's comma, in a script without spaces."""
    word = regex.escape(gold_term.key)
    pattern = rf"{word}.?(?:{UNSPACED_OR}) ?[{UNSPACED}]|[{UNSPACED}](?:{UNSPACED_OR}) ?{word}"
    context = answer.text[max(mention.start - UNSPACED_CONTEXT_CHARS, 0) : mention.end + UNSPACED_CONTEXT_CHARS]
    return bool(regex.search(pattern, context))


def is_interjection(term: Term) -> bool:
    """Return whether the word is one of politeness or manner, which says nothing about the question."""
    return term.written.lower() in INTERJECTIONS


def is_region(name: str) -> bool:
    """Return whether the name is that of a country or a US state."""
    return fold(name) in _regions()


def read_places(name: str) -> pl.DataFrame:
    """Read one of the CSV files in `data/`, whose README says where they come from."""
    return pl.read_csv((files("calibrant.judging") / "data" / name).read_bytes())


def _next_item(item: Phrase, step: int, passage: Passage) -> tuple[Phrase, str] | None:
    """Return the item after this one (`step` 1) or before it (`step` -1), with the text between them, or None."""
    edge = item[1] if step > 0 else item[0]
    index = passage.indices[edge] + step
    while 0 <= index < len(passage.content) and _is_filler(passage.content[index], passage):
        index += step
    if not 0 <= index < len(passage.content):
        return None
    other = passage.content[index]
    if is_interjection(other):
        return None
    gap = ITEM_NUMBER.sub("", passage.between(edge, other) if step > 0 else passage.between(other, edge))
    is_range = all(term.value and term.value.kind == "number" for term in (edge, other)) and not is_year(edge)
    is_range = is_range and bool(RANGE.fullmatch(gap))
    if not (is_range or EITHER_OR.fullmatch(gap) or LIST_SEPARATOR.fullmatch(gap)):
        return None
    # "Lisbon, beautiful as ever" is no list, so an ordinary word is an item only if it stands alone.
    if (
        not (other.is_name or other.is_fact)
        and LIST_SEPARATOR.fullmatch(gap)
        and not _stands_alone(other, step, passage)
    ):
        return None
    return phrase_around(other, passage, ()), gap


def _is_filler(term: Term, passage: Passage) -> bool:
    return term.written.lower() in HEDGES or bool(ITEM_NUMBER.match(passage.text, term.start))


def _stands_alone(term: Term, step: int, passage: Passage) -> bool:
    """Return whether the term's far side, in the direction of `step`, has a separator or the end of the list."""
    if step > 0:
        return bool(regex.match(r"\W*$|[,;.\n]| (?:and|or) ", passage.text[term.end : term.end + 6]))
    return bool(regex.search(r"(?:^|[,;:\n]|\b(?:is|are|be|['’]s)|\n\W)\s*$", passage.text[: term.start][-8:]))


@cache
def _regions() -> frozenset[str]:
    """Return the folded names of all countries and US states, and the codes of the states."""
    countries, states = read_places("countries.csv"), read_places("us_states.csv")
    return frozenset(map(fold, [*countries["name"], *states["name"], *states["code"], *NATIONS, *OTHER_REGIONS]))
