"""The readers of other tools' logs. Each turns a file into the rows of a plain table."""
