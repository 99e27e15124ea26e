"""The IO manager through which a team's own assets read the project's tables."""

from pathlib import Path
from typing import Any

import dagster as dg
import polars as pl
from pydantic import Field

from calibrant.config.project import load_project
from calibrant.store.warehouse import SHARED, Warehouse
from calibrant.tables.listing import TABLES


class TableIOManager(dg.ConfigurableIOManager):
    """Gives the rows of the input's partitions, as a Polars frame, or as whichever frame its annotation names."""

    folder: str = Field(description="The folder that holds calibrant.yaml.")

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        """Do nothing. A step writes its table itself, together with its lineage and under the experiment's lock."""

    def load_input(self, context: dg.InputContext) -> Any:
        table = TABLES[context.asset_key.path[-1]]
        warehouse = Warehouse(load_project(Path(self.folder)).warehouse_path)
        if table.shared:
            rows = warehouse.read(table, SHARED)
        else:
            frames = {name: warehouse.read(table, name) for name in context.asset_partition_keys} or {"": table.empty()}
            rows = pl.concat(frame.select(pl.lit(name).alias("experiment"), pl.all()) for name, frame in frames.items())
        wanted = context.dagster_type.typing_type
        if wanted is pl.LazyFrame:
            return rows.lazy()
        return rows.to_pandas() if getattr(wanted, "__module__", "").startswith("pandas") else rows
