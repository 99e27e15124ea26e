"""The HTML report, which is drawn from the same SQL views that users query. Start at `page.py`.

`results.py` queries an experiment's results. `verdict.py` sums them up in words, and the other modules and
each feature's `report.py` build the sections. A section's builder returns None if there is nothing to show.
"""
