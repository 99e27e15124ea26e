"""Which of a tool's scores say whether an answer is right. Many measure something else, such as refusal or tone."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from calibrant.datasets.sheet import plain

# What users call a scorer of their own that measures correctness. It is the whole name, unlike in "JSON correctness".
CORRECTNESS = r"((answer|factual|qa|response|is)_)?(correct(ness)?|accuracy)|exact_match|factuality"
GRADES = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "c", "correct", "pass"), "right"),
    **dict.fromkeys(("0", "0.0", "false", "no", "i", "incorrect", "fail"), "wrong"),
    "p": "partly",
}


class Score(NamedTuple):
    """What one scorer, metric or assertion made of an answer."""

    name: str
    value: object  # a verdict if it is in GRADES


@dataclass(frozen=True)
class Scorers:
    """The scorers of a tool that measure correctness."""

    pattern: str = CORRECTNESS  # of their names, in snake case
    must_all_pass: bool = False  # whether each checks only a part of the answer, so that one failure decides

    def named(self, names: Collection[str]) -> "Scorers":
        """Return the scorers that the user has named in place of these, if any."""
        return replace(self, pattern="|".join(map(plain, names))) if names else self

    def grade(self, scores: Iterable[Score]) -> str | None:
        """Return the verdict of those that gave one, or None if they disagree."""
        grades = {GRADES.get(str(score.value).lower()) for score in scores if self._counts(score.name)}
        if self.must_all_pass:
            return "wrong" if "wrong" in grades else "right" if grades == {"right"} else None
        grades.discard(None)
        return grades.pop() if len(grades) == 1 else None

    def notes(self, names: Collection[str]) -> Iterator[str]:
        """Say which of these scorers give the labels, and which do not."""
        used = sorted(filter(self._counts, names))
        if used:
            yield f"The labels come from {', '.join(used)}."
        if others := sorted(set(names) - set(used)):
            yield (
                f"No label comes from {', '.join(others)}, which may measure something other than "
                "correctness. To choose, name those that count in the setting scorers."
            )

    def _counts(self, name: str) -> bool:
        return bool(re.fullmatch(self.pattern, plain(name)))
