"""Cascades: models that are asked in turn, each only where it is likely to do better by more than it costs."""
