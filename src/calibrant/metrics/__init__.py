"""Metrics of how well a confidence score ranks answers and how well it is calibrated, with bootstrap intervals."""
