"""Words that stand where the gold has another, as Robert does where John Kennedy is wanted."""

from collections.abc import Collection, Iterator
from itertools import pairwise

from calibrant.judging.candidates import CONNECTOR, is_region
from calibrant.judging.mentions import find_mentions
from calibrant.judging.terms import Passage, Term, fold

NEAR = 3  # terms apart, which leaves room for middle names
QUALIFIERS = frozenset({"north", "south", "east", "west", "new", "northern", "equatorial"})
TITLES = frozenset(
    """mr mrs ms dr sir dame lord lady president king queen prince princess emperor pope saint general captain professor
    senator governor judge justice minister actor actress singer mount lake river city ltd limited inc""".split()  # noqa: SIM905
)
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
OPPOSITES = [
    set(words.split())
    for words in (
        "left right", "north south east west", "northern southern eastern western", "upper lower", "inner outer",
        "red white black blue green yellow", "positive negative", "male female", "bc ad", "large small", "high low",
        "anterior posterior", "superior inferior", "internal external", "early mid late", "more less", "junior senior",
    )
]  # fmt: skip
NEGATING_PREFIXES = ("in", "un", "non", "im", "ir", "anti")
CHEMICAL_ENDINGS = ("ide", "ium", "ate", "ite", "ose", "ane", "ene")


def find(gold: Passage, answer: Passage, own: Collection[Term]) -> Iterator[tuple[Term, Term]]:
    """Each word of the gold with the one in its place. `own` are the answer's terms that the gold and question lack."""
    places = {term: [answer.places[said] for said in find_mentions(term, answer).terms] for term in gold.content}
    for first, second in pairwise(gold.content):
        gap = gold.between(first, second)
        is_intact = any(abs(one - other) <= NEAR for one in places[first][:50] for other in places[second][:50])
        if is_intact or not CONNECTOR.fullmatch(gap):
            continue
        for kept, lost, step in ((first, second, 1), (second, first, -1)):
            # Both halves of a name may be there, and belong to two other people.
            if lost.is_fact or fold(lost.written) in TITLES or (places[lost] and not (kept.is_name and lost.is_name)):
                continue
            for at in places[kept]:
                other = _neighbour(answer, at, step, gap)
                if other and other in own and not other.is_fact and fold(other.written) not in TITLES:
                    yield lost, other


def is_other_name(name: Term, other: Term) -> bool | None:
    """Whether one name is no form of the other, such as its initial or a nickname. None if they only begin alike."""
    short, long = sorted((fold(each.written.partition(".")[0]) for each in (name, other)), key=len)
    if long.startswith(short) or any({short, long} <= names for names in NICKNAMES):
        return False
    return None if short[:3] == long[:3] and not is_region(name.written) else True


def are_opposites(one: Term, other: Term) -> bool:
    """Whether two words exclude each other: left and right, direct and indirect, chloride and bromide."""
    short, long = sorted((fold(one.written), fold(other.written)), key=len)
    if long.removesuffix(short) in NEGATING_PREFIXES or any({short, long} <= words for words in OPPOSITES):
        return True
    return len(short) > 5 and short.endswith(CHEMICAL_ENDINGS) and long.endswith(CHEMICAL_ENDINGS)


def is_qualified(said: Term, answer: Passage, own: Collection[Term]) -> bool:
    """Whether the name is part of another place's, as Virginia is of West Virginia."""
    before = _neighbour(answer, answer.places[said], -1, " ")
    return bool(before and said.is_name and before in own and is_qualifier(before))


def is_qualifier(term: Term) -> bool:
    return term.is_name and fold(term.written) in QUALIFIERS


def is_initial(term: Term) -> bool:
    return len(term.written) == 1 and term.written.isupper()


def _neighbour(answer: Passage, at: int, step: int, gap: str) -> Term | None:
    """The next term in that direction, if only a space or the gold's own link, such as "of", parts the two."""
    if not 0 <= at + step < len(answer.content):
        return None
    first = min(at, at + step)
    between = answer.between(answer.content[first], answer.content[first + 1])
    return answer.content[at + step] if between.lower() in (gap.lower(), " ", "-") else None
