"""The words that turn a meaning round: negations, and opposites."""

import re

NEGATIONS = frozenset(
    """not no non never neither nor none without cannot rather instead nicht kein keine keinen keinem keiner keines nie
    niemals ohne pas jamais sans aucun aucune nunca ningún ninguna não nem sem nenhum nenhuma senza nessun nessuna niet
    geen nooit zonder не нет без никогда inte ikke değil tidak bukan không δεν नहीं لا ليس לא""".split()  # noqa: SIM905
)
UNSPACED_NEGATION = re.compile("不|没有|未|ない|ません|않|없|ไม่")
NEGATING_PREFIXES = ("in", "un", "non", "im", "ir", "il", "dis", "anti")
# In each group, the words between two bars exclude those between any others.
_GROUPS = (
    "left | right", "north | south | east | west", "northern | southern | eastern | western", "upper | lower",
    "inner | outer", "red | white | black | blue | green | yellow", "positive | negative", "male | female", "bc | ad",
    "large | small", "high | low", "anterior | posterior", "superior | inferior", "internal | external",
    "early | mid | late", "junior | senior", "before | after", "earlier | later", "above over | below under",
    "more higher greater larger | less lower fewer smaller", "maximum highest most | minimum lowest least",
    "increase increases increased rise rises rose risen grew "
    "| decrease decreases decreased fall falls fell fallen dropped",
    "include includes included including | exclude excludes excluded excluding",
    "allowed permitted | prohibited forbidden banned", "mandatory required compulsory | optional",
    "approved accepted | rejected denied", "profit gain | loss", "won | lost", "true | false", "open | closed",
    "enabled | disabled", "inside indoors | outside outdoors", "ascending | descending", "up | down",
    "since | until",
)  # fmt: skip
_OPPOSITES: dict[str, set[str]] = {}
for _group in _GROUPS:
    for _side in map(str.split, _group.split("|")):
        for _word in _side:
            _OPPOSITES.setdefault(_word, set()).update(set(_group.split()) - {"|", *_side})


def is_negation(word: str) -> bool:
    """Whether a word in lower case denies what follows it."""
    return word in NEGATIONS or word.endswith(("n't", "n’t"))


def has_opposite(word: str) -> bool:
    return word in _OPPOSITES


def are_opposites(one: str, other: str) -> bool:
    """Whether two words in lower case exclude each other: left and right, direct and indirect, AB and AB-."""
    short, long = sorted((one, other), key=len)
    if len(short) > 3 and long.removesuffix(short) in NEGATING_PREFIXES:
        return True
    return other in _OPPOSITES.get(one, ()) or (one != other and one.rstrip("+-") == other.rstrip("+-"))
