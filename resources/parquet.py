"""The IO manager, which stores each asset as the warehouse table of the same name."""

from dataclasses import dataclass

import dagster as dg
import polars as pl

from calibrant.store.warehouse import Recipe, Warehouse
from calibrant.tables import TABLES


@dataclass(frozen=True)
class BuiltTable:
    frame: pl.DataFrame
    recipe: Recipe
    note: str | None


class ParquetIOManager(dg.IOManager):
    def __init__(self, warehouse: Warehouse, experiment: str) -> None:
        self._experiment = experiment
        self._warehouse = warehouse

    def handle_output(self, context: dg.OutputContext, obj: BuiltTable | None) -> None:
        """Write the table. A fresh table has no output, and its file is left as it is."""
        if obj:
            table = TABLES[context.asset_key.path[-1]]
            self._warehouse.write(table, self._experiment, obj.frame, obj.recipe, context.run_id, obj.note)

    def load_input(self, context: dg.InputContext) -> pl.LazyFrame:
        """Scan the table lazily, so that a step that turns out to be fresh reads nothing."""
        return self._warehouse.scan(TABLES[context.asset_key.path[-1]], self._experiment)


@dg.io_manager(required_resource_keys={"warehouse", "experiment"})
def parquet_io_manager(context: dg.InitResourceContext) -> ParquetIOManager:
    return ParquetIOManager(context.resources.warehouse, context.resources.experiment.name)
