import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

CHECKOUT = Path(__file__).parents[2]
TINY_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def shared(name):
    path = CHECKOUT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public data file {name} is not beside the checkout")
    return path


def write(path, content):
    """Text or bytes as they are, a list as JSON Lines, and anything else as JSON."""
    if isinstance(content, list) and Path(path).suffix == ".jsonl":
        content = "\n".join(map(json.dumps, content))
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)


def recorded(rows=300, seed=0):
    """An overconfident model that is good at geography and bad at law."""
    random = np.random.default_rng(seed)
    topic = random.choice(["geography rivers maps", "law courts statutes"], rows)
    skill = random.normal(size=rows)
    chance = 1 / (1 + np.exp(-(1.5 * skill + np.where(np.char.startswith(topic, "geo"), 1, -1))))
    return pl.DataFrame(
        {
            "id": [f"{seed}{n:04}" for n in range(rows)],
            "question": [f"{words} question {seed}x{n}" for n, words in enumerate(topic)],
            "answer": "something",
            "correct": random.random(rows) < chance,
            "score_stated": (1 / (1 + np.exp(-skill - 2.5))).round(3),
        }
    )


def embedded(rows=300, seed=0):
    """The same with vectors of its own, so that another process needs no encoder."""
    frame = recorded(rows, seed)
    vectors = np.random.default_rng(seed).normal(size=(rows, 4)) * 0.2
    vectors[:, 0] += np.where(frame["question"].str.starts_with("geo"), 1, -1)
    return frame.with_columns(embedding=pl.Series([json.dumps(vector) for vector in vectors.round(2).tolist()]))


def flipped(frame):
    return frame.with_columns(~pl.col("correct"))


def doublings(rows=80):
    return pl.DataFrame({"question": [f"What is twice {n}?" for n in range(rows)], "gold": range(0, 2 * rows, 2)})
