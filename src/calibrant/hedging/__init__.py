"""RALC: confidence as a Beta distribution, a lexicon of hedges, and answers worded to match."""
