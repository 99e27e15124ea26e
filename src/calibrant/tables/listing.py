"""Every table by its name. The check on each write, the SQL views and the docs are derived from here."""

from calibrant.registry import feature_modules, provided
from calibrant.tables import answers, calibration, metrics
from calibrant.tables.table import Table

_MODULES = (answers, calibration, *feature_modules("tables"), metrics)
TABLES = {each.name: each for module in _MODULES for each in vars(module).values() if isinstance(each, Table)}
# Scores that rest on labels, and so are stored apart from `scores`. They have its columns.
SCORE_TABLES: list[Table] = provided("tables", "SCORE_TABLE")
