"""The asset for the copy of the tables and the champion at the setting `publish`."""

import dagster as dg

from calibrant.errors import CalibrantError
from calibrant.resources.names import Names
from calibrant.resources.project import OpenExperiment
from calibrant.steps.graph import required_inputs, steps_of
from calibrant.steps.step import CALIBRATE
from calibrant.store.publishing import Publication

PUBLISHED = "published"


def published_asset(names: Names) -> dg.AssetsDefinition:
    steps = steps_of(CALIBRATE)
    read_by_others = {table.name for step in steps for table in required_inputs(step)}

    @dg.asset(
        key=names.asset(PUBLISHED),
        description="The copy of the experiment's tables and champion, at the URL that `publish` names.",
        deps=[names.asset(step.name) for step in steps if step.name not in read_by_others],
        partitions_def=names.experiments,
        group_name=names.of("calibration"),
        io_manager_key=names.io_manager,
        required_resource_keys={names.project_resource},
    )
    def published(context: dg.AssetExecutionContext):  # type: ignore[no-untyped-def]  # Dagster would check the type
        try:
            opened = getattr(context.resources, names.project_resource).open(context)
            return dg.MaterializeResult(metadata=publish_run(opened))
        except CalibrantError as error:
            raise dg.Failure(str(error), allow_retries=False) from error

    return published


def publish_run(opened: OpenExperiment) -> dict[str, str | int]:
    """Publish the run's experiment, if the project publishes, and return what to show in the interface."""
    url = opened.experiment.project.publish_url
    if not url:
        return {}
    return {"dagster/uri": url, "files copied": Publication(url).update(opened.warehouse, opened.experiment.name)}
