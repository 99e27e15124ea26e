"""One step for each table: how it is built, what it depends on, and which models it calls."""
