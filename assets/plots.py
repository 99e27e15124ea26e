"""The plots that Dagster's interface shows with an asset."""

import dagster as dg

from calibrant.report.pictures import main_plots
from calibrant.store.warehouse import Warehouse
from calibrant.tables import METRICS, Table


def plots_for(table: Table, warehouse: Warehouse, experiment: str) -> dict[str, object]:
    """Return the table's plots as Markdown metadata."""
    if table is not METRICS:
        return {}
    try:
        plots = main_plots(warehouse, experiment)
    except ValueError as error:  # the renderer's only kind of error; a plot is not worth failing the run for
        dg.get_dagster_logger().warning(f"The plots could not be drawn: {error}")
        return {}
    return {name: dg.MetadataValue.md(markdown) for name, markdown in plots.items()}
