"""Keep vLLM's errors in a file. Its core is another process, and says only there why a model cannot load."""

import json
import os
import re
import tempfile
from functools import cache
from pathlib import Path

MAX_CAUSE_CHARS = 600


@cache  # vLLM reads its logging settings as it is imported, and again in each process that it starts
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="calibrant-vllm-")


def record_errors() -> Path:
    """Return an empty file that will have vLLM's errors, unless the user has logging settings of their own."""
    errors, settings = (Path(_folder().name) / name for name in ("errors.log", "logging.json"))
    errors.write_text("")
    handlers = {
        "console": {"class": "logging.StreamHandler"},
        "errors": {"class": "logging.FileHandler", "filename": str(errors), "level": "ERROR", "encoding": "utf-8"},
    }
    logger = {"handlers": list(handlers), "level": os.environ.get("VLLM_LOGGING_LEVEL", "INFO"), "propagate": False}
    config = {"version": 1, "disable_existing_loggers": False, "handlers": handlers, "loggers": {"vllm": logger}}
    settings.write_text(json.dumps(config))
    if os.environ.get("VLLM_CONFIGURE_LOGGING") != "0":
        os.environ.setdefault("VLLM_LOGGING_CONFIG_PATH", str(settings))
    return errors


def root_cause(error: Exception, errors: Path) -> str:
    """Return the first exception that one of vLLM's processes logged, or else the error's own message."""
    logged = re.search(r"(?m)^[\w.]*(?:Error|Exception)\b.*", errors.read_text(encoding="utf-8"))
    cause = logged[0] if logged and isinstance(error, RuntimeError) else str(error)  # the core's failure is that kind
    return " ".join(cause.split())[:MAX_CAUSE_CHARS]
