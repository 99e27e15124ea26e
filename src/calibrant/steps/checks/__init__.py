"""Checks on built tables. Each returns the problem that it finds, or None, and its docstring says what passing means.

A step names its checks. They run as Dagster's asset checks, and `calibrant status` prints what they find.
"""
