"""Put a comparison into plain sentences, which the command, the report and the review page share."""

from collections.abc import Sequence

from calibrant.comparing.difference import Comparison, Difference

LOOKING = (
    "The interval holds for a number of labels that is fixed beforehand. If you look after each batch, and stop once "
    "it leaves out 0, it overstates how sure that is."
)


def points(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:+.1f}"


def describe_difference(found: Difference, names: Sequence[str]) -> str:
    first, second = names
    if found.difference is None:
        return f"It is not known yet whether {second} is better than {first}: {found.reason}."
    verdict = "better than" if found.low > 0 else "worse than" if found.high < 0 else "not clearly better or worse than"
    return (
        f"{second} is {verdict} {first}: {points(found.difference)} points of accuracy "
        f"(95% interval: {points(found.low)} to {points(found.high)})."
    )


def describe_comparison(comparison: Comparison, names: Sequence[str]) -> list[str]:
    found = comparison.whole
    sentences = [
        describe_difference(found, names),
        f"They give the same answer to {found.n - found.differing:,} of {found.n:,} questions, which need no label. "
        f"Of the other {found.differing:,}, {found.labels:,} have random labels.",
    ]
    if comparison.carried_over:
        sentences.append(
            f"{comparison.carried_over:,} labels are carried over from the same answer to the same question."
        )
    if comparison.left_out:
        sentences.append(f"{comparison.left_out:,} more questions are left out, since one of the two gave no answer.")
    if found.labels_to_settle:
        aim = "give a first estimate" if found.difference is None else "settle it, if this difference is the true one"
        command = f"calibrant review {names[0]} --against {names[1]}"
        sentences.append(f"About {found.labels_to_settle:,} more labels would {aim}: run `{command}`.")
    elif found.labels_to_settle is None and found.differing:
        sentences.append("A difference this small takes more questions to settle, and not only more labels.")
    return [*sentences, LOOKING] if found.difference is not None and found.labels < found.differing else sentences
