"""What a project's parts are called in Dagster, and the tags that its runs carry."""

import re
from dataclasses import dataclass

import dagster as dg

from calibrant.errors import CalibrantError

NIGHT_TAG = "calibrant/night"  # when the run's night began, in UTC
NIGHT_SIZE_TAG = "calibrant/runs_in_night"
RESULT_TAG = "calibrant/result"  # ok, unmended, alarm or failed
SETTINGS_TAG = "calibrant/settings"  # JSON that changes keys of calibrant.yaml's sections, for this run alone
REBUILD_TAG = "calibrant/rebuild"  # the same as `rebuild` in the run config, with spaces between the names
# Dagster's own.
PARTITION_TAG = "dagster/partition"
BACKFILL_TAG = "dagster/backfill"
SCHEDULE_TAG = "dagster/schedule_name"


@dataclass(frozen=True)
class Names:
    """With a prefix, no name collides with another project's or with a team's own."""

    prefix: str | None = None

    def __post_init__(self) -> None:
        if self.prefix is not None and not re.fullmatch(r"[A-Za-z0-9_]+", self.prefix):
            raise CalibrantError(f"{self.prefix!r} cannot be a key_prefix. Use letters, digits and underscores.")

    def of(self, name: str) -> str:
        """Return the name of a job, schedule, sensor, group or resource."""
        return f"{self.prefix}_{name}" if self.prefix else name

    def asset(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([self.prefix, name] if self.prefix else [name])

    @property
    def experiments(self) -> dg.DynamicPartitionsDefinition:
        return dg.DynamicPartitionsDefinition(name=self.of("experiments"))

    @property
    def project_resource(self) -> str:
        return self.of("calibrant")

    @property
    def io_manager(self) -> str:
        return self.of("calibrant_tables")

    def register(self, instance: dg.DagsterInstance, experiments: list[str]) -> None:
        """Make these experiments partitions, if they are not yet."""
        instance.add_dynamic_partitions(self.of("experiments"), experiments)
