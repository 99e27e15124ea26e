"""Finds words that an answer has in place of the gold's, such as "Robert" where the gold is "John Kennedy"."""

from collections.abc import Collection, Iterator
from itertools import pairwise, product

from calibrant.judging.candidates import CONNECTOR, is_region
from calibrant.judging.mentions import find_mentions
from calibrant.judging.terms import Passage, Term, fold
from calibrant.values import polarity

MAX_TERM_DISTANCE = 3  # two words of the gold this close in the answer belong together; middle names fit between
MAX_MENTIONS = 50  # only the first so many mentions of a word are compared
# Words that make another place of a place name.
QUALIFIERS = frozenset({"north", "south", "east", "west", "new", "northern", "equatorial"})
TITLES = frozenset(
    """mr mrs ms dr sir dame lord lady president king queen prince princess emperor pope saint general captain professor
    senator governor judge justice minister actor actress singer mount lake river city ltd limited inc""".split()  # noqa: SIM905
)
# Each set has the forms of one first name.
NICKNAMES = [
    set(names.split())
    for names in (
        "william bill billy", "robert bob bobby bobbie", "richard dick rick ricky", "james jim jimmy", "john jack",
        "edward ted eddie", "theodore teddy ted", "charles charlie chuck", "michael mike mick", "joseph joe",
        "thomas tom tommy", "anthony tony", "andrew andy", "david dave", "stephen steven steve", "nicholas nick",
        "henry harry hank", "elizabeth liz beth betty", "margaret maggie peggy", "lawrence larry", "gerald jerry",
        "katherine catherine kathleen kate katie",
    )
]  # fmt: skip
CHEMICAL_ENDINGS = ("ide", "ium", "ate", "ite", "ose", "ane", "ene")


def find(gold: Passage, answer: Passage, extra_terms: Collection[Term]) -> Iterator[tuple[Term, Term]]:
    """Yield each word of the gold that the answer replaces, with its substitute.

    It takes each pair of adjacent words in the gold. If the answer has one of them beside some other word, that word is
    the substitute. `extra_terms` are the answer's terms that are in neither the gold nor the question.
    """
    indices = {
        term: [answer.indices[mention] for mention in find_mentions(term, answer).terms] for term in gold.content
    }
    for first, second in pairwise(gold.content):
        gap = gold.between(first, second)
        index_pairs = product(indices[first][:MAX_MENTIONS], indices[second][:MAX_MENTIONS])
        is_intact = any(abs(one - other) <= MAX_TERM_DISTANCE for one, other in index_pairs)
        if is_intact or not CONNECTOR.fullmatch(gap):
            continue
        for kept, replaced, step in ((first, second, 1), (second, first, -1)):
            if _is_fact_or_title(replaced):
                continue
            # A word that the answer has elsewhere was not replaced, unless both are names: those may be two people's.
            if indices[replaced] and not (kept.is_name and replaced.is_name):
                continue
            for index in indices[kept]:
                substitute = _neighbour(answer, index, step, gap)
                if substitute and substitute in extra_terms and not _is_fact_or_title(substitute):
                    yield replaced, substitute


def is_other_name(name: Term, other: Term) -> bool | None:
    """Return whether two names differ. An initial or a nickname does not, and two that only begin alike give None."""
    short, long = sorted((fold(term.written.partition(".")[0]) for term in (name, other)), key=len)
    if long.startswith(short) or any({short, long} <= names for names in NICKNAMES):
        return False
    if short[:3] == long[:3] and not is_region(name.written):  # Austria and Australia do differ
        return None
    return True


def are_opposites(one: Term, other: Term) -> bool:
    """Return whether two words exclude each other: left and right, direct and indirect, chloride and bromide."""
    short, long = sorted((fold(one.written), fold(other.written)), key=len)
    if polarity.are_opposites(short, long):
        return True
    return len(short) > 5 and short.endswith(CHEMICAL_ENDINGS) and long.endswith(CHEMICAL_ENDINGS)


def is_qualified(mention: Term, answer: Passage, extra_terms: Collection[Term]) -> bool:
    """Return whether the name is part of another place's, as Virginia is of West Virginia."""
    before = _neighbour(answer, answer.indices[mention], -1, " ")
    return bool(before and mention.is_name and before in extra_terms and is_qualifier(before))


def is_qualifier(term: Term) -> bool:
    return term.is_name and fold(term.written) in QUALIFIERS


def is_initial(term: Term) -> bool:
    return len(term.written) == 1 and term.written.isupper()


def _is_fact_or_title(term: Term) -> bool:
    return term.is_fact or fold(term.written) in TITLES


def _neighbour(answer: Passage, index: int, step: int, gap: str) -> Term | None:
    """Return the next term in that direction, if only a space, a hyphen or the gold's own `gap` stands before it."""
    if not 0 <= index + step < len(answer.content):
        return None
    first = min(index, index + step)
    between = answer.between(answer.content[first], answer.content[first + 1])
    return answer.content[index + step] if between.lower() in (gap.lower(), " ", "-") else None
