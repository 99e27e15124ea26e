"""Tell a gateway's systems apart by their model and system prompt, though the prompt may hold retrieved documents.

The gateway logs a hash of each longer and longer start of the prompt. The night finds where prompts go on in many
different ways, and takes only what comes before that as the system's own.
"""

import hashlib
import re
from collections.abc import Collection
from itertools import accumulate

import polars as pl

OPEN_END = "…"
MAX_PARTS, HASH_CHARS = 30, 6
PART_END = re.compile(r"(?<=[.!?:>\n。：])")
# A prompt is filled in for each request from where it goes on in so many ways, or in a few that seldom repeat.
MANY_WAYS, FEW_WAYS, MAX_ROWS_PER_WAY = 20, 4, 4
LOGGED = r"^(?P<model>.*) \| (?P<starts>[0-9a-f.]+)$"


def describe_system(model: str, prompt: str) -> str:
    """Return what the gateway logs as a row's `system`."""
    parts = [part.strip() for part in PART_END.split(prompt) if part.strip()]
    if not parts:
        return model
    parts[MAX_PARTS:] = [" ".join(parts[MAX_PARTS:])] if len(parts) > MAX_PARTS else []
    hashes = accumulate(parts, _hash, initial="")
    return f"{model} | {'.'.join(list(hashes)[1:])}"


def known_system(logged: str, known: Collection[str]) -> str:
    """Return the name that the night gives a new row's system, if the `known` ones are all that it has found."""
    if not (found := re.match(LOGGED, logged)):
        return logged
    starts = found["starts"].split(".")
    open_ended = (f"{found['model']}, prompt {start}{OPEN_END}" for start in ("", *starts))
    return next((name for name in open_ended if name in known), f"{found['model']}, prompt {starts[-1]}")


def name_systems(systems: pl.Series) -> pl.Series:
    """Return the name of each row's system. A value that the gateway did not log stays as it is."""
    logged = (
        systems.alias("system").value_counts().with_columns(pl.col("system").str.extract_groups(LOGGED).struct.unnest())
    )
    logged = logged.drop_nulls("starts").with_columns(pl.col("starts").str.split("."), start=pl.lit(""))
    names: dict[str, str] = {}
    for depth in range(MAX_PARTS + 1):
        logged = logged.with_columns(way=pl.col("starts").list.get(depth, null_on_oob=True))
        ways, rows = pl.col("way").n_unique().over("model", "start"), pl.col("count").sum().over("model", "start")
        logged = logged.with_columns(
            is_open=(ways >= MANY_WAYS) | ((ways >= FEW_WAYS) & (rows <= MAX_ROWS_PER_WAY * ways))
        )
        names.update(_named(logged.filter("is_open"), pl.col("start") + OPEN_END))
        logged = logged.remove("is_open")
        names.update(_named(logged.filter(pl.col("way").is_null()), pl.col("start")))
        logged = logged.drop_nulls("way").with_columns(start="way")
    return systems.replace(names | dict(_named(logged, pl.col("start"))))


def _named(logged: pl.DataFrame, prompt: pl.Expr) -> list[tuple[str, str]]:
    return logged.select("system", name=pl.format("{}, prompt {}", "model", prompt)).rows()


def _hash(before: str, part: str) -> str:
    return hashlib.sha256((before + part).encode(errors="replace")).hexdigest()[:HASH_CHARS]
