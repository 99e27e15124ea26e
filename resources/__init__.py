"""What a run works with: its project, Dagster's pools, and the IO manager through which other assets read tables."""
