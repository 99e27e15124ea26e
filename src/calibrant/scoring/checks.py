"""The methods that the kinds of answer bring: checks of an answer that need no model, such as whether SQL parses."""

from functools import partial

import polars as pl

from calibrant.answers.kind import Check
from calibrant.answers.kinds import KINDS
from calibrant.scoring.method import Method, MethodInputs, Source, score_frame

CHECKS = {check.name: check for kind in KINDS.values() for check in kind.checks}
FLAWS = [name for name, check in CHECKS.items() if check.is_flaw]


def _kinds_with(check: Check) -> list[str]:
    return [name for name, kind in KINDS.items() if check in kind.checks]


def _applies(check: Check) -> pl.Expr:
    is_of_kind = pl.col("kind").is_in(_kinds_with(check))
    return is_of_kind if check.field == "answer" else is_of_kind & pl.col(check.field).is_not_null()


def _run_checks(inputs: MethodInputs) -> tuple[pl.DataFrame, list[dict[str, float]]]:
    """Return the answers that any check applies to, and the scores of each, so that each is parsed once."""
    rows = inputs.answers.filter(pl.any_horizontal(map(_applies, CHECKS.values())))
    return rows, [KINDS[row["kind"]].check(row) for row in rows.iter_rows(named=True)]


def _read(check: Check, inputs: MethodInputs) -> pl.DataFrame:
    rows, found = inputs.cached(_run_checks)
    results = [(float(own[check.name]), None) if check.name in own else (None, check.unscored) for own in found]
    return score_frame(rows, results)


def _as_method(check: Check) -> Method:
    described = "answers" if check.field == "answer" else f"the column {check.field}"
    return Method(
        check.name,
        check.description,
        calls=(),
        read=partial(_read, check),
        is_probability=False,
        source=Source(check.field, described, _applies(check)),
        applies_to=_applies(check),
        needs=f"the kind {' or '.join(_kinds_with(check))}"
        + ("" if check.field == "answer" else f", with {check.field}"),
        is_optional_for=~_applies(check),
    )


METHODS = [_as_method(check) for check in CHECKS.values()]
