"""The `calibrant` command, with a module for each subcommand."""
