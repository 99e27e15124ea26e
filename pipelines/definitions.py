"""The code location that workspace.yaml names."""

import os

import dagster as dg

from calibrant.config.project import CONFIG, project_root
from calibrant.operations.scaffolding import make_demo
from calibrant.pipelines.automation import build_definitions


@dg.definitions
def defs() -> dg.Definitions:
    root = project_root()
    # A fresh checkout is no project. There, the demo gives the graph something to launch.
    if not (root / CONFIG).exists() and "CALIBRANT_PROJECT" not in os.environ:
        root = make_demo(root / "demo")
    return build_definitions(root)
