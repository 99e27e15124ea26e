"""Puts an answer into a hedge's frame, and finds the hedges in a text."""

import re
from collections.abc import Iterable

from calibrant.hedging.lexicon import CLAIM, NO_HEDGE

MAX_PHRASE_WORDS = 8  # a longer answer stands as a sentence of its own, and the hedge follows it
# A line break, ! or ?, or a full stop between sentences. One after fewer than four letters may end an abbreviation.
SENTENCE_BREAK = re.compile(r"\n|[!?]|\w{4}\.\s+[A-Z]")
# A name such as "Bank of England", whose other words start with no lower-case letter; or any single word.
NAME_OR_SINGLE_WORD = re.compile(r"[^\sa-z]\S*( ([^\sa-z]\S*|of|the|and))*|\S+")


def fill_frame(frame: str, claim: str) -> str:
    """Return the frame with the claim in its place, starting with a capital letter."""
    text = frame.replace(CLAIM, claim)
    return text[0].upper() + text[1:]


def is_short_phrase(answer: str) -> bool:
    """Return whether the answer is short and simple enough to go inside another sentence."""
    return len(answer.split()) <= MAX_PHRASE_WORDS and not SENTENCE_BREAK.search(answer)


def hedge_answer(frame: str, answer: str) -> str:
    """Return the answer, unchanged, in a hedged sentence that is grammatical whatever the answer's form."""
    if not is_short_phrase(answer):
        sentence = answer if answer[-1] in ".!?" else f"{answer}."
        return f"{sentence} {fill_frame(frame, 'this is right')}"
    # Quotation marks let a sentence, or a phrase such as "in 1954", stand where a noun would.
    noun = answer if NAME_OR_SINGLE_WORD.fullmatch(answer) else f'"{answer}"'
    claim = f"the answer is {noun}"
    if claim.endswith(".") and frame.endswith(f"{CLAIM}."):  # one full stop is enough
        frame = frame.removesuffix(".")
    return fill_frame(frame, claim)


def as_assertion(answer: str) -> str:
    """Return the answer as a plain sentence, with no hedge added."""
    return hedge_answer(f"{CLAIM}.", answer) if is_short_phrase(answer) else answer


class HedgeFinder:
    """Finds a lexicon's hedges in texts, as whole words and in any case. Where two start alike, the longer wins."""

    def __init__(self, hedges: Iterable[str]) -> None:
        self._spellings = {hedge.lower(): hedge for hedge in hedges if hedge != NO_HEDGE}
        longest_first = sorted(self._spellings, key=len, reverse=True)
        self._pattern = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, longest_first))})(?!\w)")

    def find(self, text: str) -> list[str]:
        """Return the hedges in the text, in order and as the lexicon spells them."""
        return [self._spellings[hedge] for hedge in self._pattern.findall(_normalise(text))]

    def find_added(self, text: str, answer: str, question: str) -> list[str]:
        """Return the hedges that a text puts around an answer.

        A word of the answer itself, such as the month "May", does not count. Nor does a word of the question, such as
        "will", unless the text has no other hedge.
        """
        hedges = self.find(text)
        for hedge in self.find(answer):
            if hedge in hedges:
                hedges.remove(hedge)
        in_question = self.find(question)
        not_in_question = [hedge for hedge in hedges if hedge not in in_question]
        return not_in_question or hedges

    def remove_hedges(self, text: str) -> str:
        """Return the text in lower case, with a space in place of each hedge."""
        return self._pattern.sub(" ", _normalise(text))


def _normalise(text: str) -> str:
    """Return the text in the form that hedges are matched in: lower case, single spaces, and "i am" for "I'm"."""
    text = text.lower().replace("’", "'").replace("i'm ", "i am ")
    return " ".join(text.split())
