"""Monitor a calibrator from run to run: track new rows, screen their labels, detect drift and gate promotions.

A night is a run that found a change in the data. Nights are numbered from 1. The champion is the calibrator in use,
and a challenger is a new fit that may replace it. A held label is one that is kept out of fits because it looks wrong.
"""
