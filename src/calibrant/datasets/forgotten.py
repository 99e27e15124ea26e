"""The list of rows that `calibrant forget` has erased, which keeps them from being read from the logs again.

It lies beside calibrant.yaml and not in the warehouse, so that it survives a rebuild from nothing.
"""

import json
from pathlib import Path

import polars as pl

from calibrant._internal.files import atomic_write
from calibrant.datasets.identity import LOCAL_ID, question_hashes
from calibrant.errors import CalibrantError, first_line
from calibrant.tables import TEXT

FORGOTTEN_SCHEMA = {"example_id": TEXT, "local_id": TEXT, "question_hash": TEXT}


def forgotten_path(root: Path, dataset_name: str) -> Path:
    return root / "forgotten" / f"{dataset_name}.json"


def read_forgotten(root: Path, dataset_name: str) -> pl.DataFrame:
    path = forgotten_path(root, dataset_name)
    try:
        return pl.DataFrame(json.loads(path.read_bytes()) if path.exists() else [], FORGOTTEN_SCHEMA)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise CalibrantError(
            f"{path} is damaged ({first_line(error)}). Restore it: without it, forgotten rows would be read again."
        ) from error


def add_forgotten(root: Path, dataset_name: str, rows: pl.DataFrame) -> None:
    forgotten = pl.concat([read_forgotten(root, dataset_name), rows.select(*FORGOTTEN_SCHEMA)])
    with atomic_write(forgotten_path(root, dataset_name)) as draft:
        draft.write_text(json.dumps(forgotten.unique(maintain_order=True).to_dicts(), indent=1))


def without_forgotten(rows: pl.DataFrame, forgotten: pl.DataFrame) -> pl.DataFrame:
    """Drop the forgotten rows. One is also known by its local id and question, in case its file was renamed."""
    if forgotten.is_empty():
        return rows
    suspects = rows.filter(pl.col(LOCAL_ID).is_in(forgotten["local_id"].implode()))
    suspects = suspects.select("example_id", local_id=LOCAL_ID, question_hash=question_hashes(suspects["question"]))
    renamed = suspects.join(forgotten, on=["local_id", "question_hash"], how="semi")
    ids = pl.concat([forgotten["example_id"], renamed["example_id"]])
    return rows.filter(~pl.col("example_id").is_in(ids.implode()))
