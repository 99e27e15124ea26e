import shutil

import polars as pl
import pytest

from support.data import recorded


@pytest.fixture
def unlabelled(project, first_runs, tmp_path_factory):
    """With the experiment `logs`, which has no label, run once."""
    if "unlabelled" in first_runs:
        shutil.copytree(first_runs["unlabelled"], project.root, dirs_exist_ok=True)
        return project
    recorded().drop("correct").with_columns(answer=pl.lit("unbroken" * 20)).write_csv("logs.csv")
    project.configure(datasets={"logs": {"path": "logs.csv"}})
    project.ok("run")
    first_runs["unlabelled"] = shutil.copytree(project.root, tmp_path_factory.mktemp("first") / "project")
    return project
