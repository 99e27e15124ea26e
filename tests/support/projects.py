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

    def call(self, *arguments, code=0):
        """Run the command, which must end with this exit code, or with one of these."""
        self._capsys.readouterr()
        with patch.object(sys, "argv", ["calibrant", *map(str, arguments)]), pytest.raises(SystemExit) as stop:
            main()
        outcome = Outcome(stop.value.code, *self._capsys.readouterr())
        assert outcome.code in (code if isinstance(code, tuple) else (code,)), outcome
        return outcome

    def ok(self, *arguments):
        return self.call(*arguments).out

    def alarms(self, *arguments):
        return self.call(*arguments, code=3)

    def fails(self, *arguments):
        outcome = self.call(*arguments, code=1)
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
