"""The report: one HTML file, drawn from the same views that users query."""
