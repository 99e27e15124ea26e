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


def grounded(rows=80, seed=0):
    """Answers of three sentences about a shop. A wrong sentence has a price or a town that the context does not."""
    random = np.random.default_rng(seed)
    records = []
    for n in range(rows):
        shop, price, town = f"Shop{'abcdefghij'[n % 10]}{'klmnopqrst'[n // 10 % 10]}", 100 + n, ["Leeds", "York"][n % 2]
        right = random.random(3) > 0.2
        sentences = [
            f"{shop} sells lamps." if right[0] else f"{shop} repairs antique violins.",
            f"A lamp costs {price if right[1] else price + 500} pounds.",
            f"The shop is in {town if right[2] else 'Naples'}.",
        ]
        answer = " ".join(sentences)
        wrong = [sentence for sentence, is_right in zip(sentences, right, strict=True) if not is_right]
        records.append(
            {
                "id": f"{seed}-{n}",
                "question": f"What about {shop}?",
                "context": f"{shop} sells lamps. It opened in {1900 + seed}. "
                f"A lamp costs {price} pounds. The shop is in {town}.",
                "answer": answer,
                "correct": not wrong,
                "claims": [{"text": text, "correct": text not in wrong} for text in sentences],
                "spans": [{"start": answer.index(text) + 2, "end": answer.index(text) + len(text)} for text in wrong],
            }
        )
    return pl.DataFrame(records)


def invoices(rows=120, seed=0):
    """The vendor is always right. A total is sometimes not the one in the text, and a date is sometimes left out."""
    random = np.random.default_rng(seed)
    records = []
    for n in range(rows):
        gold = {"vendor": {"name": f"Acme {n} Ltd"}, "total": 1200.5 + n, "date": "2026-03-14"}
        answer = {"total": f"${gold['total']:,.2f}", "date": "14 March 2026", "vendor": {"name": f"ACME {n} Ltd."}}
        fault = random.choice(["none", "total", "date"], p=[0.6, 0.3, 0.1])
        if fault == "total":
            answer["total"] = 77 + n / 100
        if fault == "date":
            del answer["date"]
        context = f"Invoice from Acme {n} Ltd, dated March 14, 2026. Total due: {gold['total']:,.2f} USD."
        records.append(
            ("Extract the invoice.", context, f"```json\n{json.dumps(answer)}\n```", json.dumps(gold), fault)
        )
    return pl.DataFrame(records, schema=["question", "context", "answer", "gold", "fault"], orient="row")


def paired(rows=400, seed=0):
    """A small and a large model on the same questions. Each is unsure when wrong, and they never err alike."""
    random = np.random.default_rng(seed)
    frames = {}
    for offset, (name, accuracy, cost) in enumerate([("small", 0.7, 1.0), ("large", 0.9, 10.0)], 1):
        correct = random.random(rows) < accuracy
        frames[name] = pl.DataFrame(
            {
                "id": [f"{name}{seed}-{n:03}" for n in range(rows)],
                "question": [f"Which number is {seed}x{n}?" for n in range(rows)],
                "answer": (np.arange(rows) + 1000 + offset * ~correct).astype(str),
                "correct": correct,
                "score_stated": (1 / (1 + np.exp(-random.normal(1.3 * correct)))).round(3),
                "cost": cost,
            }
        )
    return frames
