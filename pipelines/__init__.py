"""Dagster's definitions: the jobs, the schedules and the sensor."""
