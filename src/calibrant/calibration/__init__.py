"""Fit and apply calibrators, which turn raw scores and similar questions into the probability of being right."""
