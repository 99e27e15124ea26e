"""Whether a rewrite still gives its answer. It errs on the strict side, since a template stands behind it."""

import re
import unicodedata

from calibrant.hedging.phrases import Finder, is_fragment

WORD = re.compile(r"(?<!\w)[-−]?\d+(?:[.,:/]\d+)*\w*%?|\w+(?:['’]\w+)*[+#]*|[$€£¥<>=]")
NEGATION = re.compile(r"\b(?:no|not|never|none|neither|nor|nobody|nothing|cannot|without)\b|n't\b")
# Words that turn a claim round, or offer another.
TURNS = {
    "or", "but", "however", "instead", "rather", "except", "other", "unlike", "wrong", "incorrect", "false", "true",
    "yes", "untrue", "before", "after", "than", "over", "under", "until", "since", "least", "near", "opposite",
    "former", "hundred", "thousand", "million", "billion", "dozen", "half", "minus",
}  # fmt: skip
GLUE = {
    "a", "an", "the", "i", "i'm", "i'd", "it", "it's", "its", "this", "that", "there", "is", "are", "was", "were",
    "be", "been", "am", "would", "to", "of", "in", "on", "at", "as", "for", "by", "my", "say", "answer", "correct",
    "right", "option", "choice", "based", "so",
}  # fmt: skip
NEW_WORDS = 3


def change_in(text: str, answer: str, question: str, finder: Finder) -> str | None:
    """How the text departs from the answer, if it does. `question` holds words that it may repeat."""
    said, meant = _words(text), _words(answer)
    if not _holds(said, meant, is_fragment(answer)):
        return "the answer is not there"
    bare, bare_answer = finder.without(text), finder.without(answer)
    if len(NEGATION.findall(bare)) != len(NEGATION.findall(bare_answer)):
        return "a negation was added or dropped"
    added = set(_folded(_words(bare))) - set(_folded(meant))
    if turns := sorted(added & TURNS) + ["?"] * (text.count("?") > answer.count("?")):
        return f"it adds {turns[0]!r}"
    new = added - set(_folded(_words(question)))
    # A capital letter alone may be another option, though "A" may open a sentence.
    if facts := [each for each in said if each.casefold() in new - GLUE and _is_fact(each)] or _other_a(said, meant):
        return f"it adds the name or number {facts[0]!r}"
    return "it says more than the answer" if len(new - GLUE) > NEW_WORDS else None


def _holds(said: list[str], meant: list[str], whole: bool) -> bool:
    if whole:
        # A lone letter keeps its case, so that the article is not taken for option A.
        there, wanted = (words if len("".join(meant)) == 1 else _folded(words) for words in (said, meant))
        return bool(wanted) and any(there[at : at + len(wanted)] == wanted for at in range(len(there)))
    # Hedges may come between a longer answer's words, but each must be there, and in its order.
    remaining = iter(_folded(said))
    return all(each in remaining for each in _folded(meant) if each not in GLUE)


def _other_a(said: list[str], meant: list[str]) -> list[str]:
    return ["A"] if "A" in said[1:] and "A" not in meant else []


def _is_fact(word: str) -> bool:
    return not word[0].islower()


def _words(text: str) -> list[str]:
    return WORD.findall(unicodedata.normalize("NFKC", text).replace("’", "'"))


def _folded(words: list[str]) -> list[str]:
    return [word.casefold() for word in words]
