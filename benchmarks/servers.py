"""The whole graph through the `openai` engine, against a real server that you have started.

Usage: python benchmarks/servers.py BASE_URL MODEL
60 of the demo's facts are answered and calibrated, and three reviews get every kind of call: samples, labels, JSON and
a prompt that is too long. It shows how the server behaves, and measures no speed.
"""

import sys
import tempfile
from pathlib import Path

import polars as pl

from calibrant.operations.demo import fact_questions
from measuring import run_project, show

REVIEWS = {"question": ["I love it!", "Awful.", "It will do.", "word " * 3000], "gold": [3, 1, 2, 2]}
MOOD = {"instruction": "Rate the mood.", "rubric": {1: "bad", 2: "mixed", 3: "good"}}
METHODS = ["log_probability", "margin", "self_consistency", "stated", "p_true", "mcs", "mcs_r"]

if __name__ == "__main__":
    base_url, model = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        fact_questions().sample(60, seed=0).write_parquet(Path(folder, "facts.parquet"))
        pl.DataFrame(REVIEWS).write_parquet(Path(folder, "reviews.parquet"))
        run_project(
            folder,
            models={"served": {"engine": "openai", "model": model, "base_url": base_url}},
            datasets={
                "facts": {"path": "facts.parquet", "task": {"max_tokens": 16}, "methods": ["log_probability"]},
                "reviews": {"path": "reviews.parquet", "task": MOOD, "methods": METHODS},
            },
            sampling={"samples": 3, "feedback_chars": 20},
            max_failed_share=0.5,
        )
        show(folder, "SELECT experiment, purpose, status, dropped, count(*) FROM generations GROUP BY ALL ORDER BY ALL")
        show(folder, "SELECT experiment, method, left(reason, 60), count(*) FROM scores GROUP BY ALL ORDER BY ALL")
        show(folder, "SELECT experiment, count(probability) AS calibrated FROM confidences GROUP BY ALL")
