"""The code location that workspace.yaml names."""

import os

import dagster as dg

from calibrant.pipelines.automation import build_definitions
from calibrant.pipelines.scaffolding import make_demo
from calibrant.project import CONFIG, project_root


@dg.definitions
def defs() -> dg.Definitions:
    root = project_root()
    # A fresh checkout is no project. There, the demo gives the graph something to launch.
    if not (root / CONFIG).exists() and "CALIBRANT_PROJECT" not in os.environ:
        root = make_demo(root / "demo")
    return build_definitions(root)
