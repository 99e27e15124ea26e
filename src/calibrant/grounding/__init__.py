"""Checks a statement against a text: its sentences, their words and values, and the passages that bear on it."""
