"""Finds the answer in a reply, and judges whether it is right.

`extraction.py` is the entry point for the first, and `judges.py` for the second. "The gold" is an accepted answer.
"""
