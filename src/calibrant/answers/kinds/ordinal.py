"""A rating on a scale that the settings or a benchmark give."""

from calibrant.answers.kind import Kind


class Ordinal(Kind):
    lists_answers = True
    judge = "ordinal"


KIND = Ordinal()
