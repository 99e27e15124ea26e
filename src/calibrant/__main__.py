"""`python -m calibrant`: the `calibrant` command, wherever its script is installed."""

from calibrant.cli.app import main

if __name__ == "__main__":
    main()
