-- One row per table and table that depends on it, directly or not: what a change to the first would make stale.
-- table_name: The table to look up.
-- downstream: A table that depends on `table_name`.
-- distance: 1 if it reads `table_name` directly, 2 if through one other table, and so on.
SELECT experiment, upstream AS table_name, lineage_upstream.table_name AS downstream, distance
FROM lineage_upstream
ORDER BY experiment, table_name, distance, downstream
