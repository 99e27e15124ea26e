"""A project in a folder, driven through the command line."""

import json
import sys
from typing import NamedTuple
from unittest.mock import patch

import pytest

from calibrant.cli.app import main


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


class Folder:
    def __init__(self, root, capsys):
        self.root, self._capsys = root, capsys

    def configure(self, **settings):
        (self.root / "calibrant.yaml").write_text(json.dumps(settings))

    def call(self, *arguments):
        self._capsys.readouterr()
        with patch.object(sys, "argv", ["calibrant", *map(str, arguments)]), pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *self._capsys.readouterr())

    def ok(self, *arguments):
        outcome = self.call(*arguments)
        assert outcome.code == 0, outcome.err
        return outcome.out

    def fails(self, *arguments):
        outcome = self.call(*arguments)
        assert outcome.code == 1, outcome
        message = outcome.err[outcome.err.index("Error: ") :]
        assert len(message.splitlines()) <= 3, message
        return message

    def sql(self, query):
        return json.loads(self.ok("sql", query, "--format", "json"))

    def column(self, query):
        return [next(iter(row.values())) for row in self.sql(query)]

    def value(self, query):
        (value,) = self.column(query)
        return value

    def written_by(self, *arguments):
        """The tables that a command writes."""
        before = self.value("SELECT count(*) FROM lineage")
        self.ok(*arguments)
        return set(self.column(f"SELECT table_name FROM lineage ORDER BY written_at OFFSET {before}"))
