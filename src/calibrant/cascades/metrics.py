"""What each cascade saves, in words."""

from collections.abc import Callable
from typing import Any

import polars as pl

from calibrant.cascades.tables import CASCADES
from calibrant.config.cascades import CHOSEN
from calibrant.metrics.headlines import percent
from calibrant.tables import Table


def headlines(read: Callable[[Table], pl.DataFrame]) -> list[str]:
    return describe_cascades(read(CASCADES))


def reported_cascades(cascades: pl.DataFrame) -> pl.DataFrame:
    """Return each cascade's rows for the test split or, if it has none, for the training split."""
    return cascades.filter(pl.col("split") == pl.col("split").min().over("cascade_name"))


def describe_cascades(cascades: pl.DataFrame) -> list[str]:
    """Say in a sentence what each cascade saves."""
    sentences = []
    for (name,), rows in reported_cascades(cascades).partition_by("cascade_name", as_dict=True).items():
        policies = {row["policy"]: row for row in rows.iter_rows(named=True)}
        chosen = policies[CHOSEN]
        best, asked = policies[chosen["best_stage"]], [stage for stage, share in chosen["asked"].items() if share]
        opening = f"The cascade {name}"
        if len(asked) == 1:
            opening = f"For {name}, no cascade beats {asked[0]} alone, so that is chosen. It"
        saving = 1 - chosen["cost"] / best["cost"] if best["cost"] else 0
        loss, low, high = (f"{100 * chosen[f'accuracy_loss{end}']:.1f}" for end in ("", "_low", "_high"))
        sentence = (
            f"{opening} is right {percent(chosen['accuracy'])} of the time on {chosen['n']:,} {chosen['split']} rows."
        )
        if asked != [best["policy"]]:
            sentence += (
                f" It costs {percent(abs(saving))} {'less' if saving >= 0 else 'more'} than {best['policy']}, the best "
                f"stage, and loses {loss} points to it (95% interval: {low} to {high})."
            )
        sentences.append(" ".join(filter(None, [sentence, describe_overrun(chosen)])))
    return sentences


def describe_overrun(chosen: dict[str, Any]) -> str | None:
    """Say so if a cascade's chosen policy misses its target on these rows."""
    budget, allowance = chosen["max_cost"], chosen["max_accuracy_loss"]
    if budget is not None and chosen["cost"] > budget:
        return f"At {chosen['cost']:.3g} a question, it is over its budget of {budget:.3g}."
    if allowance is None or chosen["accuracy_loss"] <= allowance:
        return None
    by_chance = ", though chance could explain that" if (chosen["accuracy_loss_low"] or 0) <= allowance else ""
    return f"That is over its allowance of {100 * allowance:.1f} points{by_chance}."
