"""Retrieval-augmented linguistic calibration (RALC): rewrites each answer so that it sounds as sure as it should.

A hedge is a phrase such as "probably". Readers differ in how sure they take one to be, so a confidence is a Beta
distribution. The lexicon has a Beta for each hedge, and the hedges nearest to an answer's Beta are used to word it.
"""
