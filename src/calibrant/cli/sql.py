"""`calibrant sql`: query the warehouse."""

import sys

import polars as pl

from calibrant.cli.output import as_csv, print_table
from calibrant.config.project import Project
from calibrant.store import catalog
from calibrant.store.warehouse import Warehouse


def sql(project: Project, query: str | None, output_format: str) -> None:
    rows = catalog.query(Warehouse(project.warehouse_path), query or catalog.CONTENTS)
    if output_format == "csv":
        sys.stdout.write(as_csv(rows))
    elif output_format == "json":
        # DuckDB's sums of integers are decimals, which Polars would write as text.
        decimals = {name: dtype for name, dtype in rows.schema.items() if isinstance(dtype, pl.Decimal)}
        rows = rows.cast({name: pl.Float64 if dtype.scale else pl.Int128 for name, dtype in decimals.items()})
        sys.stdout.write(rows.write_json() + "\n")
    else:
        print_table(rows)
