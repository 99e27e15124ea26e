"""Dagster's definitions: the jobs, the schedules and the sensors. `definitions_for` is this package's public API."""

from calibrant.pipelines.automation import definitions_for

__all__ = ["definitions_for"]
