"""The judges of open answers beside people's verdicts, on EVOUNA.

Usage: python benchmarks/judges.py FILE [SPLIT [JUDGE...]]
SPLIT is `test` by default. Change a judge only by what you see on `train`.
"""

import sys
import tempfile
import time
from pathlib import Path

import polars as pl

from calibrant.answers.extraction import extract_answers
from calibrant.answers.judges import JudgeRunner, judge_answers
from calibrant.config import Dataset, Judge, Settings
from calibrant.datasets.reading import read_dataset
from calibrant.engines.nli import NliModel
from calibrant.store.cache import SqliteCache
from calibrant.tables import GENERATIONS
from calibrant.values.texts import canonical_texts

JUDGES = {
    "containment": None,
    "f1": Judge(kind="f1"),
    "match": Judge(),
    "match+nli": Judge(second="nli"),
    "nli": Judge(kind="nli"),
}


def verdicts(examples: pl.DataFrame, judge: Judge | None, nli_model: NliModel) -> pl.DataFrame:
    """`example_id` and `verdict`. With no judge, whether the answer has an accepted one in it."""
    if judge:
        answers = judge_answers(extract_answers(examples, GENERATIONS.empty()), examples, JudgeRunner(judge, nli_model))
        return answers.select("example_id", verdict="correct")
    pairs = examples.explode("gold")
    contains = canonical_texts(pairs["recorded_answer"]).str.contains(canonical_texts(pairs["gold"]), literal=True)
    return pairs.with_columns(verdict=contains).group_by("example_id").agg(pl.col("verdict").any())


def figures(rows: pl.DataFrame) -> dict[str, float]:
    """An unjudged row is a disagreement. A system's accuracy is over its judged rows, as the product gives it."""
    agrees = pl.col("verdict") == pl.col("correct")
    shares = rows.select(
        agreement=agrees.fill_null(False).mean(), unjudged=pl.col("verdict").is_null().mean(), if_judged=agrees.mean()
    )
    return shares.row(0, named=True) | dict(rows.group_by("model").agg(pl.col("verdict").mean()).sort("model").rows())


if __name__ == "__main__":
    path, split = sys.argv[1], sys.argv[2] if sys.argv[2:] else "test"
    people = pl.read_parquet(path).filter(split=split).drop_nulls("correct").rename({"id": "example_id"})
    examples = read_dataset(Path(), Dataset(path=path, columns={"correct": ""}), 0).examples
    examples = examples.join(people, on="example_id", how="semi")
    table = [{"judge": "people", **figures(people.with_columns(verdict="correct")), "seconds": 0.0}]
    with tempfile.TemporaryDirectory() as folder:
        nli_model = NliModel(Settings().nli, SqliteCache(Path(folder) / "cache.sqlite"))
        for name in sys.argv[3:] or JUDGES:
            start = time.perf_counter()
            rows = people.join(verdicts(examples, JUDGES[name], nli_model), on="example_id", how="left")
            table.append({"judge": name, **figures(rows), "seconds": time.perf_counter() - start})
    with pl.Config(float_precision=3, tbl_cols=-1, tbl_width_chars=200):
        print(f"{people.height:,} {split} rows", pl.DataFrame(table), sep="\n")
