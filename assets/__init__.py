"""Dagster's assets. There is one for each step, and it is derived from that step's declaration."""
