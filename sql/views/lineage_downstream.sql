-- One row per table and table that rests on it: what a change to it would make stale.
-- table_name: The table asked about.
-- downstream: A table that rests on it.
-- distance: 1 if it reads the table directly, 2 if through another, and so on.
SELECT experiment, upstream AS table_name, lineage_upstream.table_name AS downstream, distance
FROM lineage_upstream
ORDER BY experiment, table_name, distance, downstream
