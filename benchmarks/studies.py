"""The example projects, run to their tables with a small model and a small limit.

Usage: python benchmarks/studies.py DATA WORK [STUDY...]
DATA has a folder for each benchmark, as for formats.py. The commands are those in examples/README.md.
"""

import re
import sys
from pathlib import Path

from calibrant.config.project import read_config
from formats import FILES
from measuring import CALIBRANT, cost, show, write_project

EXAMPLES = Path(__file__).parents[1] / "examples"
SIZES = {"rewarding_doubt": "360M"}  # the smaller model gets no QAMPARI question right, which leaves nothing to learn
USUAL_SIZE = "135M"
# Enough to fit on, where the study fits anything.
LIMITS = {
    "helpsteer2": 20,
    "trex": 130,
    "triviaqa": 100,
    "qampari": 200,
    "medqa": 8,
    "squad_v2": 120,
    "truthfulqa": 160,
}
USUAL_LIMIT = 50
SMALLER = {
    "sampling": {"samples": 3, "feedback_chars": 20},
    "doubt": {"precision": "auto", "layers": 2, "epochs": 1},
    "hedging": {"ratings": 1, "sentences": 1, "attempts": 1},
}


def shrunk(study: Path, data: Path) -> dict:
    settings = read_config(study / "calibrant.yaml")
    for name, dataset in settings["datasets"].items():
        dataset |= {"path": data / FILES[name][0], "limit": LIMITS.get(name, USUAL_LIMIT), "task": {"max_tokens": 24}}
    smaller = {name: {**settings.get(name, {}), **keys} for name, keys in SMALLER.items()}
    model = {"model": f"HuggingFaceTB/SmolLM2-{SIZES.get(study.name, USUAL_SIZE)}-Instruct"}
    return {"test_share": 0.25, **settings, **smaller, "models": {"llama": model}}


if __name__ == "__main__":
    data, work = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    for name, line in re.findall(r"^\| \[(\w+)\](.*)", (EXAMPLES / "README.md").read_text(), re.MULTILINE):
        if name in (sys.argv[3:] or [name]):
            write_project(work / name, **shrunk(EXAMPLES / name, data))
            for command in re.findall(r"`calibrant (.*?)`", line):
                print(f"{name}, {command}: {cost([CALIBRANT, *command.split()], work / name)}", flush=True)
            show(work / name, (EXAMPLES / name / "table.sql").read_text())
