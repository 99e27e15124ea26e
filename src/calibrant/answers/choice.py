"""What classes and multiple choice share: the choice may be a judge's between two responses, asked in both orders."""

from calibrant.answers.kind import Check, Kind, Row
from calibrant.judging.final_answer import read_final_answer
from calibrant.judging.labels import read_label

SWAPPED = "answer_swapped"


class Choice(Kind):
    lists_answers = True
    columns = (SWAPPED,)
    checks = (Check("swap_agreement", "Whether a pairwise judge gives the same verdict in both orders.", SWAPPED),)

    def check(self, row: Row) -> dict[str, float]:
        verdict, swapped = verdicts_of(row)
        return {"swap_agreement": verdict is not None and verdict == swapped}


def verdicts_of(row: Row) -> tuple[str | None, str | None]:
    """Return the labels that a judge named in the first order and in the other."""
    texts = row["answer"] or "", read_final_answer(row[SWAPPED] or "").text or ""
    first, second = (read_label(text, row["labels"], row["options"]) if text else None for text in texts)
    return first, second
