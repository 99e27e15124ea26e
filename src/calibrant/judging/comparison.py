"""One answer beside one accepted answer: how much of it the answer holds, and what speaks against that."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import regex

from calibrant.judging import candidates, substitutions
from calibrant.judging.mentions import Likeness, Mentions, find_mentions, is_same_kind, is_year, spelled_together
from calibrant.judging.negation import is_conceded, is_negated, is_negative
from calibrant.judging.terms import Passage, Term, read_passage


class Verdict(NamedTuple):
    correct: bool | None
    unclear: str | None = None  # why, where `correct` is None


RIGHT, WRONG = Verdict(True), Verdict(False)
PARTIAL = Verdict(None, "the answer holds only a part of the gold")
SEVERAL = Verdict(None, "the answer gives the gold among other candidates")
# With no more words of its own than this, an answer is taken word by word. A longer one explains, and
# names much that it does not claim.
FEW_WORDS = 6
ASKS_FOR_SEVERAL = regex.compile(r"(?i)\b(?:are|were|list|two|three|four|five|all|(?:which|what) (?!does)\w{3,}s)\b")
ASKS_FOR_THE_DAY = regex.compile(r"(?i)\b(?:(?:what|which|exact|full) (?:date|day)|the date)\b")
FIRST_SENTENCE = regex.compile(r"[^.!\n]*(?<!\b\w{1,2})[.!\n]")


class Comparison:
    def __init__(self, answer: Passage, gold: Passage, question: str, accepted: Sequence[str]) -> None:
        self._answer, self._gold, self._question, self._accepted = answer, gold, read_passage(question), accepted
        # An answer that repeats the question has said nothing yet, unless the question names the choices.
        unasked = [term for term in gold.content if not find_mentions(term, self._question).is_same]
        self._is_a_choice = not unasked
        self._wanted = {term: find_mentions(term, answer) for term in unasked or gold.content}

    def verdict(self) -> Verdict:
        """Each check gives a verdict if it has cause to, and the first that does decides."""
        if together := spelled_together(self._gold.content, self._answer):
            self._wanted = dict.fromkeys(self._wanted, Mentions(Likeness.SAME, together))
            return self._negation() or self._other_candidates() or RIGHT
        if not self._mentioned:
            return self._within_range() or WRONG
        return (
            self._numbers_and_dates()
            or self._substitution()
            or self._negation()
            or self._concession()
            or self._other_candidates()
            or self._coverage()
        )

    @property
    def _mentioned(self) -> dict[Term, Term]:
        """The answer's terms that mention the gold, each with the gold's term."""
        return {said: term for term, mentions in self._wanted.items() for said in mentions.terms}

    @property
    def _share(self) -> float:
        return sum(each.likeness >= Likeness.COARSER for each in self._wanted.values()) / len(self._wanted)

    @cached_property
    def _own(self) -> list[Term]:
        """The answer's terms that neither the question nor the gold has."""
        found = (find_mentions(term, self._answer) for term in (*self._question.content, *self._gold.content))
        known = {said for mentions in found if mentions.likeness >= Likeness.COARSER for said in mentions.terms}
        return [said for said in self._answer.content if not (said in known or candidates.is_interjection(said))]

    @property
    def _is_short(self) -> bool:
        return len(self._own) <= FEW_WORDS

    def _within_range(self) -> Verdict | None:
        """People accept 11 for "10 to 12", or do not."""
        ends = [term.quantity.value for term in self._wanted if term.quantity and term.quantity.value is not None]
        said = [term.quantity.value for term in self._own if term.quantity and term.quantity.value is not None]
        is_one_number = len(said) == 1 and not any(term.quantity for term in self._mentioned)
        if len(ends) == 2 and self._is_short and is_one_number and ends[0] < said[0] < ends[1]:
            return Verdict(None, "the answer lies within the gold's range")
        return None

    def _numbers_and_dates(self) -> Verdict | None:
        facts = {term: mentions for term, mentions in self._wanted.items() if term.is_fact}
        if missing := [term for term, mentions in facts.items() if not mentions.terms]:
            # A number of four digits may be a year or a count, so in a short answer any number is a rival.
            has_number = self._is_short and any(term.quantity for term in self._own)
            if has_number or any(is_same_kind(term, other) for term in missing for other in self._own):
                return self._within_range() or WRONG
            return Verdict(None, "the answer leaves out a number of the gold")
        for mentions in facts.values():
            if mentions.likeness is Likeness.DOUBTFUL:
                return Verdict(None, "the number or date is in another unit, is rounded, or can be read in two ways")
            if mentions.likeness is Likeness.COARSER and not self._is_exact_enough(mentions.terms[0]):
                return Verdict(None, "the answer's date is less exact than the gold's")
        return None

    def _is_exact_enough(self, said: Term) -> bool:
        """People take the year for a full date, unless the day was asked for or another date is given."""
        has_year = is_year(said) or bool(said.date and all(year for year, _, _ in said.date.readings))
        return has_year and not (ASKS_FOR_THE_DAY.search(self._question.text) or any(term.date for term in self._own))

    def _substitution(self) -> Verdict | None:
        for lost, other in substitutions.find(self._gold, self._answer, self._own):
            is_minor = not self._is_short and self._share > 0.5
            if substitutions.are_opposites(lost, other):
                return WRONG
            if lost.is_name and other.is_name:
                missing = [term for term, mentions in self._wanted.items() if term.is_name and not mentions.terms]
                differs = {name: substitutions.is_other_name(name, other) for name in missing or [lost]}
                if same := [name for name in differs if differs[name] is False]:
                    self._wanted[same[0]] = Mentions(Likeness.SAME, [other])
                elif not is_minor:
                    return WRONG if all(differs.values()) else Verdict(None, "a name is like the gold's, and not it")
            elif self._is_short and not (lost.is_name or other.is_name):
                return Verdict(None, "another word stands in the place of one of the gold's")
        if self._has_other_initials():
            return Verdict(None, "the name has other initials than the gold's")
        first = self._wanted.get(self._gold.content[0])
        if first and first.terms and all(substitutions.is_qualified(t, self._answer, self._own) for t in first.terms):
            return WRONG
        return None

    def _has_other_initials(self) -> bool:
        """As George H. W. Bush has, for George W. Bush."""
        if not any(map(substitutions.is_initial, self._gold.content)):
            return False
        first, last = candidates.phrase_around(self._fullest_mention(), self._answer, self._mentioned)
        letters = {term.written[0] for term in self._gold.content}
        inside = (term for term in self._own if first.start <= term.start < last.start)
        return any(substitutions.is_initial(term) and term.written not in letters for term in inside)

    def _negation(self) -> Verdict | None:
        mentioned = self._mentioned
        denials = [
            any(is_negated(end, term, self._answer) for end in candidates.phrase_around(said, self._answer, mentioned))
            for said, term in mentioned.items()
        ]
        return WRONG if all(denials) and not is_negative(self._gold) else None

    def _concession(self) -> Verdict | None:
        mentioned = list(self._mentioned)
        if not all(is_conceded(said, self._answer) for said in mentioned):
            return None
        last = max(mentioned, key=lambda said: said.start)
        has_rival = any(term.start > last.start and is_same_kind(term, last) for term in self._own)
        return Verdict(None, "the answer mentions the gold, and seems to settle on another") if has_rival else None

    def _other_candidates(self) -> Verdict | None:
        mentioned = self._mentioned
        said = self._fullest_mention()
        if said.is_unspaced:
            return SEVERAL if candidates.has_unspaced_rival(said, mentioned[said], self._answer) else None
        if self._is_a_choice and self._names_another_choice():
            return SEVERAL
        listed = candidates.list_around(said, self._answer, mentioned)
        others = [term for term in listed.others if is_same_kind(term, said)]
        rivals = [term for term in others if not self._is_accepted(term)]
        # Where two items are both accepted, the question has several answers, and a list is what it asks for.
        is_enumeration = len(rivals) < len(others) and not listed.is_either_or and len(self._accepted) > 1
        if not rivals or listed.is_address or is_enumeration:
            return self._opens_with_another(said)
        is_short = sum(not listed.start <= term.start < listed.end for term in self._own) <= FEW_WORDS
        is_plain_word = not (said.is_name or said.is_fact)
        if listed.is_either_or:
            # Between plain words, "or" often brings in a synonym.
            if is_plain_word:
                return SEVERAL if is_short else None
            return WRONG if is_short else SEVERAL
        if not is_short:
            return None
        return WRONG if len(rivals) > 1 and not ASKS_FOR_SEVERAL.search(self._question.text) else SEVERAL

    def _fullest_mention(self) -> Term:
        """A term of the first phrase that has most of the gold."""
        mentioned, places = self._mentioned, self._answer.places

        def terms_nearby(said: Term) -> int:
            first, last = candidates.phrase_around(said, self._answer, mentioned)
            return sum(term in mentioned for term in self._answer.content[places[first] : places[last] + 1])

        return max(sorted(mentioned, key=places.__getitem__), key=terms_nearby)

    def _names_another_choice(self) -> bool:
        """Whether an answer to "Mars or Venus?" has both, and denies neither."""
        asked = find_mentions(self._gold.content[-1], self._question).terms[-1]
        offered = candidates.list_around(asked, self._question, ())
        others = [term for term in offered.others if offered.is_either_or and not self._is_accepted(term)]
        mentions = ((term, said) for term in others for said in find_mentions(term, self._answer).terms)
        return any(not is_negated(said, term, self._answer) for term, said in mentions)

    def _opens_with_another(self, said: Term) -> Verdict | None:
        """As "Porto. Lisbon is larger" does."""
        sentence = FIRST_SENTENCE.match(self._answer.text)
        opening = [term for term in self._answer.content if sentence and term.end <= sentence.end()]
        is_bare = 0 < len(opening) <= 2 and all(term in self._own and is_same_kind(term, said) for term in opening)
        is_rival = is_bare and said not in opening and (said.is_name or said.is_fact)
        return SEVERAL if is_rival and not self._is_accepted(opening[-1]) else None

    def _is_accepted(self, term: Term) -> bool:
        return any(find_mentions(term, read_passage(text)).is_same for text in self._accepted)

    def _coverage(self) -> Verdict:
        """Half of the gold's words will do, or its numbers, or its last word: a surname, or the head of a phrase."""
        if self._share == 1:
            return RIGHT
        if any(mentions.likeness is Likeness.DOUBTFUL for mentions in self._wanted.values()):
            return Verdict(None, "a word of the answer may be the gold's, or another that is spelled alike")
        found = [term for term, mentions in self._wanted.items() if mentions.terms]
        last = list(self._wanted)[-1]
        if is_negative(self._gold) and not is_negative(self._answer):
            return WRONG
        if self._is_short and self._lacks_a_part(found):
            return PARTIAL
        if any(term.is_fact for term in found) or self._share >= 0.5 or (last in found and self._share >= 0.3):
            is_by_chance = all(term.is_name for term in found) and not any(said.is_name for said in self._mentioned)
            return WRONG if is_by_chance and not self._answer.text.islower() and not self._is_short else RIGHT
        return PARTIAL if self._is_short else WRONG

    def _lacks_a_part(self, found: list[Term]) -> bool:
        """Whether it has only a first name, the York of New York, or only one side of an "and"."""
        terms = self._gold.content
        if terms[0] not in found and terms[0] in self._wanted and substitutions.is_qualifier(terms[0]):
            return True
        if len(terms) == 2 and found == terms[:1] and terms[1].is_name and self._gold.between(*terms) == " ":
            return True
        joint = self._gold.text.find(" and ")
        return joint > 0 and len({term.start < joint for term in found}) < len({t.start < joint for t in self._wanted})
