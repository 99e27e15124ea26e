"""What keeps a project running: updates, the nightly job, status, alerts and pruning."""
