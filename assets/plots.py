"""The plots that Dagster's interface shows with an asset."""

import dagster as dg
import polars as pl

from calibrant.tables import METRICS, Table


def plots_for(table: Table, context: dg.AssetExecutionContext, new_rows: pl.DataFrame | None) -> dict[str, object]:
    """Return the table's plots as Markdown metadata. `new_rows` is None if the table was fresh."""
    if table is not METRICS:
        return {}
    from calibrant.report.pictures import main_plots  # the charting library takes a while to import

    try:
        plots = main_plots(context.resources.warehouse, context.resources.experiment.name, new_rows)
    except ValueError as error:  # the renderer's only kind of error; a plot is not worth failing the run for
        context.log.warning(f"The plots could not be drawn: {error}")
        return {}
    return {name: dg.MetadataValue.md(markdown) for name, markdown in plots.items()}
