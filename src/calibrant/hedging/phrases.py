"""Putting a hedge around an answer, and finding hedges in a text."""

import re
from collections.abc import Iterable

from calibrant.hedging.lexicon import CLAIM, PLAIN

LONGEST_FRAGMENT = 8  # words. A longer answer stands by itself, and the hedge follows it


def fill(frame: str, claim: str) -> str:
    text = frame.replace(CLAIM, claim)
    return text[0].upper() + text[1:]


def is_fragment(answer: str) -> bool:
    return len(answer.split()) <= LONGEST_FRAGMENT and not re.search(r"\n|[!?]|\w{4}\.\s+[A-Z]", answer)


def word(frame: str, answer: str) -> str:
    """The answer, letter for letter, in a sentence that is grammatical whatever its form."""
    if not is_fragment(answer):
        return f"{answer}{'' if answer[-1] in '.!?' else '.'} {fill(frame, 'this is right')}"
    # Quotes make a noun of a sentence, and of a phrase such as "in 1954".
    is_noun = re.fullmatch(r"[^\sa-z]\S*( ([^\sa-z]\S*|of|the|and))*|\S+", answer)
    claim = f"the answer is {answer}" if is_noun else f'the answer is "{answer}"'
    return fill(frame.removesuffix(".") if claim.endswith(".") and frame.endswith(f"{CLAIM}.") else frame, claim)


def as_assertion(answer: str) -> str:
    """With no hedge added."""
    return word(f"{CLAIM}.", answer) if is_fragment(answer) else answer


class Finder:
    def __init__(self, hedges: Iterable[str]) -> None:
        self._spelling = {hedge.lower(): hedge for hedge in hedges if hedge != PLAIN}
        longest_first = sorted(self._spelling, key=len, reverse=True)
        self._pattern = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, longest_first))})(?!\w)")

    def find(self, text: str) -> list[str]:
        return [self._spelling[found] for found in self._pattern.findall(_folded(text))]

    def added(self, text: str, answer: str, question: str) -> list[str]:
        """The hedges that a text puts around an answer. "May" in the answer, or "will" in the question, is none."""
        found, asked = self.find(text), self.find(question)
        for own in self.find(answer):
            if own in found:
                found.remove(own)
        return [hedge for hedge in found if hedge not in asked] or found

    def without(self, text: str) -> str:
        """In lower case."""
        return self._pattern.sub(" ", _folded(text))


def _folded(text: str) -> str:
    return " ".join(text.lower().replace("’", "'").replace("i'm ", "i am ").split())
