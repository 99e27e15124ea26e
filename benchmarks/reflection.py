"""Calibrated Reflection's comparisons, on recorded ratings and with a real model.

Usage: python benchmarks/reflection.py DATA PROJECT [MODEL]
DATA has recorded/llm_rubric__gpt-3.5.parquet, benchmarks/helpsteer2 and benchmarks/lama_trex. Without MODEL, only
the recorded ratings are run. Nothing is fitted, so every row is a test row.
"""

import sys
from pathlib import Path
from typing import Any

import polars as pl

from calibrant.config import Dataset
from calibrant.datasets.reading import read_dataset
from measuring import run_project, show

STATED = ["stated", "stated_cot", "stated_few_shot", "stated_debate", "stated_reflection", "top_2", "top_4"]
MCS = [f"{form}{ending}" for form in ("mcs", "mcs_r", "mcs_debate") for ending in ("", "_normalized")]
WEIGHTED = ["mcs_c", "mcs_rc", "mcs_debate_c"]
FACTS, RESPONSES = 32, 16


def short_responses(data: Path, project: Path) -> dict[str, Any]:
    """A dataset of the shortest responses' helpfulness, one to a prompt: on a CPU, time goes by the token."""
    examples = read_dataset(data, Dataset(path="benchmarks/helpsteer2", format="helpsteer2"), 0).examples
    rows = examples.filter(task="helpfulness").sort(pl.col("context").str.len_chars(), "example_id")
    rows = rows.unique("group_id", keep="first", maintain_order=True).head(RESPONSES)
    project.mkdir(parents=True, exist_ok=True)
    rows.select("context", "question", "gold").write_parquet(project / "helpsteer2.parquet")
    rubric = dict(zip(rows["labels"][0], rows["options"][0], strict=True))
    return {"path": "helpsteer2.parquet", "task": {"rubric": rubric, "instruction": rows["instruction"][0]}}


if __name__ == "__main__":
    data, project, model = Path(sys.argv[1]).resolve(), Path(sys.argv[2]), sys.argv[3:]
    datasets = {
        "rubric": {
            "path": data / "recorded/llm_rubric__gpt-3.5.parquet",
            "columns": {"question": "question_id", "group": "conversation_id", "gold": "human_rating"},
            "task": {"kind": "ordinal", "labels": [1, 2, 3, 4]},
            "unlabelled": [0],
        }
    }
    if model:
        methods = ["log_probability", *STATED, *MCS]
        datasets["trex"] = {"path": data / "benchmarks/lama_trex", "format": "trex", "limit": FACTS, "methods": methods}
        datasets["helpsteer2"] = {**short_responses(data, project), "methods": methods + WEIGHTED}
    models = {"local": {"model": model[0], "dtype": "bfloat16", "batch_size": 64}} if model else {}
    print(run_project(project, models=models, datasets=datasets, sampling={"feedback_chars": 40}, test_share=0.999999))
    show(
        project,
        """SELECT experiment, method, n, accuracy, auroc, auroc_low, auroc_high, ece, ece_low, ece_high,
            unreadable_share, prompt_tokens + completion_tokens AS tokens
        FROM leaderboard WHERE split = 'test' ORDER BY experiment, method""",
    )
