"""A fitted calibrator, applied to new rows. Nothing here loads Dagster or Ray."""
