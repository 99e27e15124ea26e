"""Reads, judges and compares answers, by asking their kind. `kind.py` says what a kind is."""
