"""The code location that a project's workspace.yaml names."""

from pathlib import Path

import dagster as dg

from calibrant.config.project import CONFIG, project_root
from calibrant.pipelines.automation import definitions_for
from calibrant.pipelines.graph import build_graph
from calibrant.resources.names import Names


@dg.definitions
def defs() -> dg.Definitions:
    root = project_root()
    # Calibrant's own checkout is no project. It shows the graph of the one that `make demo` writes, with no schedule.
    is_checkout = root == Path(__file__).resolve().parents[1] and not (root / CONFIG).exists()
    project = build_graph(root / "demo", Names()) if is_checkout else definitions_for(root)
    # This location is the project's alone, so it may choose how "Materialize all" runs.
    return dg.Definitions.merge(project, dg.Definitions(executor=dg.in_process_executor))
