"""Hedged answers: the template on recorded answers, and the editor and raters on slices of three benchmarks.

Usage: python benchmarks/wording.py recorded FILE PROJECT
       python benchmarks/wording.py model DATA PROJECT [MODEL]    DATA has the folders mmlu, squad_v2 and truthfulqa
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.hedging.lexicon import shipped_lexicon
from calibrant.metrics.formulas import values
from measuring import CALIBRANT, fetch, show

FIGURES = """PIVOT (
    SELECT experiment, method, n, metric, value FROM metrics WHERE split = 'test' AND slice IS NULL AND n > 0
    AND regexp_matches(method, '^(text|beta)_')
) ON metric IN ('generalised_ece', 'faithfulness_divergence', 'auroc', 'brier') USING max(value) ORDER BY ALL"""
WORDED = """SELECT correct, probability FROM rewrites JOIN answers USING (example_id, answer_index)
JOIN confidences USING (example_id, answer_index) WHERE split = 'test' AND rewritten IS NOT NULL"""
LIMIT = 12


def hedge(project: Path, experiment: str, **settings: Any) -> None:
    project.mkdir(parents=True, exist_ok=True)
    (project / "calibrant.yaml").write_text(json.dumps(settings, default=str))
    subprocess.run([CALIBRANT, "hedge", experiment], cwd=project, check=True, stdout=subprocess.DEVNULL)


def on_recorded(file: Path, project: Path) -> None:
    for people_only in (True, False):
        for signal in ({"signal": "stated", "platt": False}, {"signal": "calibrated"}):
            hedge(
                project, "answers", datasets={"answers": {"path": file}}, hedging={**signal, "people_only": people_only}
            )
            print(signal, "the surveyed phrases" if people_only else "the whole lexicon", flush=True)
            show(project, FIGURES)
    rows = fetch(project, WORDED)
    correct = rows["correct"].to_numpy()
    print("the calibrator on the same rows:", values(rows["probability"].to_numpy(), correct))
    print("the best constant hedge's Brier:", min(np.mean((mean - correct) ** 2) for mean in shipped_lexicon()["mean"]))


def with_model(data: Path, project: Path, name: str) -> None:
    """Too few rows for Platt scaling, so the target is the raw semantic signal. Every row counts as a test row."""
    datasets = {
        each: {"path": data / each, "format": each, "limit": LIMIT, "task": {"max_tokens": 24}}
        for each in ("mmlu", "squad_v2", "truthfulqa")
    }
    hedging = {
        "editor": "smol",
        "raters": ["smol"],
        "sentences": 2,
        "strategies": ["ralc", "retrieval", "direct", "hedged_qa"],
    }
    hedging |= {"signal": "semantic", "compare": ["linguistic", "token"], "platt": False}
    models, rest = (
        {"smol": {"model": name, "dtype": "bfloat16"}},
        {"methods": ["semantic_entropy"], "sampling": {"samples": 5}},
    )
    for dataset in datasets:
        hedge(project, f"{dataset}__smol", models=models, datasets=datasets, hedging=hedging, test_share=0.999, **rest)
    show(project, FIGURES)
    show(project, "PIVOT (SELECT experiment, strategy, path FROM rewrites) ON path USING count(*) ORDER BY ALL")
    subprocess.run([CALIBRANT, "status"], cwd=project, check=True)


if __name__ == "__main__":
    source, folder = Path(sys.argv[2]).resolve(), Path(sys.argv[3])
    if sys.argv[1] == "recorded":
        on_recorded(source, folder)
    else:
        with_model(source, folder, sys.argv[4] if sys.argv[4:] else "HuggingFaceTB/SmolLM2-360M-Instruct")
