"""An adapter that is trained on TriviaQA, and then used on slices of MedQA and CommonsenseQA.

Usage: python benchmarks/transfer.py DATA PROJECT
DATA has the folders triviaqa, medqa and commonsenseqa.
"""

import sys
from pathlib import Path

from calibrant.metrics.intervals import measure
from measuring import CALIBRANT, cost, fetch, run_project

LIMITS = {"triviaqa": 400, "medqa": 40, "commonsenseqa": 100}

if __name__ == "__main__":
    data, project = Path(sys.argv[1]).resolve(), sys.argv[2]
    datasets = {
        name: {"path": data / name, "format": name, "limit": limit, "adapter": "triviaqa__smol"}
        for name, limit in LIMITS.items()
    }
    datasets["triviaqa"] |= {"path": data / "triviaqa/*.json*", "task": {"max_tokens": 16}}
    models = {"smol": {"model": "HuggingFaceTB/SmolLM2-360M-Instruct", "dtype": "bfloat16"}}
    run_project(project, models=models, datasets=datasets, methods=["log_probability"])
    print("training:", cost([CALIBRANT, "train", "triviaqa__smol", "--objective", "exact"], project))
    cost([CALIBRANT, "run"], project)
    # No row of the other two was trained on, so all of theirs count.
    rows = fetch(
        project, "FROM judged WHERE method != 'calibrated' AND (split = 'test' OR experiment NOT LIKE 'trivia%')"
    )
    for (experiment, method), part in sorted(rows.partition_by("experiment", "method", as_dict=True).items()):
        scores, correct = part["score"].to_numpy(), part["correct"].to_numpy()
        figures = measure(scores, correct, part["example_id"].to_numpy(), is_probability=True, seed=0)
        print(experiment, method, part.height, {name: figures[name][:3] for name in ("accuracy", "auroc", "ece")})
