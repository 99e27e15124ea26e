import ast
import os
import re
import subprocess
import sys

from calibrant.config import Doubt
from support.data import CHECKOUT

SCRIPT = CHECKOUT / "benchmarks/gpu.py"
ABSENT = (
    "dagster ray polars duckdb pydantic scipy sklearn pandas llguidance rapidfuzz openai sentence_transformers vllm"
)
# A module that is None in sys.modules cannot be imported or found.
BARE_HOST = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({ABSENT.split()}))
sys.path.insert(0, {str(SCRIPT.parent)!r})
sys.argv[1:] = ["--rehearse"]
runpy.run_path({str(SCRIPT)!r}, run_name="__main__")
"""


def test_the_rehearsal_passes_on_a_bare_host():
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    run = subprocess.run([sys.executable, "-c", BARE_HOST], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert (run.stdout.count(" agrees, "), run.stdout.count(" times."), "shortcut" in run.stdout) == (3, 2, False)


def test_it_trains_with_the_products_defaults():
    copied = ast.literal_eval(re.search(r"DOUBT = (\{.*?\})", SCRIPT.read_text(), re.DOTALL)[1])
    assert copied == Doubt().model_dump(include=set(copied))
