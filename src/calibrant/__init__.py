"""Know how far to trust each answer of your LLM. These names are the whole public API."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from calibrant.errors import CalibrantError

if TYPE_CHECKING:
    from calibrant.answers.custom import CustomJudge
    from calibrant.cascades.cascade import Cascade
    from calibrant.scoring.custom import CustomMethod
    from calibrant.serving.calibrator import Calibrator, load
    from calibrant.serving.estimator import Estimator
    from calibrant.serving.fitting import fit

__all__ = ["CalibrantError", "Calibrator", "Cascade", "CustomJudge", "CustomMethod", "Estimator", "fit", "load"]
_MODULES = {
    "CustomJudge": "answers.custom",
    "CustomMethod": "scoring.custom",
    "Estimator": "serving.estimator",
    "fit": "serving.fitting",
}

# Downloading a model is all that the Hugging Face libraries may do. They read these as they are imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts quickly.
    if name not in __all__:
        raise AttributeError(f"module 'calibrant' has no attribute {name!r}")
    return getattr(import_module(f"calibrant.{_MODULES.get(name, 'serving.calibrator')}"), name)
