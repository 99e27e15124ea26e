"""Edit the table `calibrators`: retire the champion, roll back to an earlier version, or promote a held one."""

from typing import Any

import polars as pl

from calibrant.errors import CalibrantError

VERSION, STATUS = pl.col("version"), pl.col("status")
KEPT = ~pl.col("pruned").fill_null(False)  # versions whose folders have not been pruned


def amend(history: pl.DataFrame, which: pl.Expr, then: str | None = None, **values: object) -> pl.DataFrame:
    """Set columns on the versions that `which` selects. `then` is appended to their `reason`."""
    changes = {name: pl.lit(value) for name, value in values.items()}
    if then:
        changes["reason"] = pl.col("reason") + f"; then {then}"
    return history.with_columns(**{name: pl.when(which).then(value).otherwise(name) for name, value in changes.items()})


def retire(history: pl.DataFrame, successor: int) -> pl.DataFrame:
    """Retire the champion in favour of another version."""
    replaced = (STATUS == "champion") & (successor != VERSION)
    return amend(history, replaced, f"replaced by version {successor}", status="retired", pinned=False)


def roll_back(history: pl.DataFrame, version: int | None) -> tuple[pl.DataFrame, str]:
    """Restore and pin a version, by default the previous champion. Return the new table, and a message."""
    current = _champion(history)["version"]
    if version is None:
        earlier = history.filter(KEPT, current > VERSION, status="retired")
        if earlier.is_empty():
            raise CalibrantError(f"There is no earlier champion than version {current} to go back to.")
        version = max(earlier["version"])
    if _find(history, version)["status"] == "held":
        raise CalibrantError(f"Version {version} is held. `calibrant promote` accepts it.")
    then = "restored and pinned by a person"
    restored = amend(retire(history, version), VERSION.eq(version), then, status="champion", pinned=True)
    return restored, f"Version {version} is the champion, and is pinned until `calibrant promote`."


def promote(history: pl.DataFrame, version: int | None) -> tuple[pl.DataFrame, str]:
    """Accept a version, by default the latest held one, and lift any pin. Return the new table, and a message."""
    # There is no champion if the very first version was held.
    champions = history.filter(status="champion")
    is_pinned = champions["pinned"].any()
    if version is None:
        held = history.filter(KEPT, status="held")
        if is_pinned:  # lifting a pin must not accept labels that were held before it
            held = held.filter(champions["version"][0] < VERSION)
        elif held.is_empty():
            _champion(history)
            raise CalibrantError("No version is held or pinned. To promote a rejected or retired one, give its number.")
        version = max(held["version"] if held.height else champions["version"])
    if version in champions["version"]:
        unpinned = amend(history, VERSION.eq(version), "unpinned by a person" if is_pinned else None, pinned=False)
        return unpinned, f"Version {version} stays the champion, unpinned."
    suspect = _find(history, version)["suspect_labels"]
    promoted = amend(retire(history, version), VERSION.eq(version), "promoted by a person", status="champion")
    accepted = f" Its {suspect:,} suspect labels are accepted." if suspect else ""
    return promoted, f"Version {version} is the champion.{accepted}"


def _champion(history: pl.DataFrame) -> dict[str, Any]:
    if (rows := history.filter(status="champion")).is_empty():
        raise CalibrantError("There is no calibrator yet. Run `calibrant run`.")
    return rows.row(0, named=True)


def _find(history: pl.DataFrame, version: int) -> dict[str, Any]:
    if (rows := history.filter(KEPT, version=version)).is_empty():
        kept = ", ".join(map(str, history.filter(KEPT)["version"].sort()))
        cause = "has been pruned" if version in history["version"] else "does not exist"
        raise CalibrantError(f"Version {version} {cause}. Choose from: {kept}.")
    return rows.row(0, named=True)
