"""What `add` and `edit` do to calibrant.yaml."""

from pathlib import Path

import pytest

from calibrant.config.project import load_project
from support.data import doublings, recorded, write

COMMENTED = """\
datasets:
  old:
    path: logs.csv  # ours

# When the night runs.
nightly: {cron: 0 3 * * *}
# The end.
"""


@pytest.mark.parametrize(
    ("arguments", "added"),
    [
        (["add", "logs.csv", "--name", "new"], "  new:\n    path: logs.csv\n"),
        (["edit", "old", "--set", "limit=3"], "    limit: 3\n"),
    ],
)
def test_a_new_entry_stays_above_the_next_sections_comment(project, arguments, added):
    recorded(5).write_csv("logs.csv")
    write("calibrant.yaml", COMMENTED)
    project.ok(*arguments)
    assert Path("calibrant.yaml").read_text() == COMMENTED.replace("# ours\n", f"# ours\n{added}")


def test_a_new_section_follows_its_own_comment(project):
    doublings(5).write_csv("sums.csv")
    project.ok("add", "sums.csv", "--name", "sums", "--model", "owner/small")
    text = Path("calibrant.yaml").read_text()
    marks = [
        "# Models answer",
        "\nmodels:",
        "# `calibrant add",
        "\ndatasets:",
        "# Confidence",
        "\nmethods:",
        "# `calibrant ui",
    ]
    assert sorted(marks, key=text.index) == marks


def test_add_has_saved_before_a_closed_pipe_can_end_it(project, monkeypatch):
    def closed(*_arguments, **_options):
        raise SystemExit(1)

    recorded(5).write_csv("logs.csv")
    monkeypatch.setattr("calibrant.cli.display.out.print", closed)
    project.call("add", "logs.csv", "--name", "logs", code=1)
    assert list(load_project().settings.datasets) == ["logs"]
