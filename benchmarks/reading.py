"""Reading and checking a million rows, beside Polars' reader, which checks nothing. Each runs in a new process.

Usage: python benchmarks/reading.py [ROWS [csv|ndjson|parquet ...]]
"""

import sys
import tempfile
from pathlib import Path

from measuring import in_process

ROUNDS = 3  # of which the median is given
OURS = """
from pathlib import Path
from calibrant.datasets.reading import read_dataset
from calibrant.config import Dataset
assert read_dataset(Path(), Dataset(path={path!r}), 0.3).examples.height == {rows}
"""
PLAIN = "import polars; assert polars.read_{form}({path!r}).height == {rows}"
WRITE = """
import numpy as np, polars as pl
random = np.random.default_rng(0)
number = pl.int_range({rows}).cast(pl.String)
pl.select(
    id=number.str.zfill(8),
    question="In the customer's ticket number " + number + ", which of the plans covers a second, shared account?",
    answer="The family plan, from " + number,
    correct=random.random({rows}) < 0.7,
    score_stated=random.random({rows}).round(2),
    score_token=random.random({rows}),
    category=random.choice(["billing", "bugs", "sales"], {rows}),
    timestamp=pl.datetime(2026, 1, 1) + pl.duration(seconds=pl.int_range({rows})),
).write_{form}({path!r})
"""

if __name__ == "__main__":
    rows = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        for form in sys.argv[2:] or ("csv", "ndjson", "parquet"):
            fields = {"form": form, "path": str(Path(folder) / f"rows.{form}"), "rows": rows}
            in_process(WRITE.format(**fields))
            rounds = [[in_process(code.format(**fields)) for code in (OURS, PLAIN)] for _ in range(ROUNDS)]
            ours, plain = (sorted(costs)[ROUNDS // 2] for costs in zip(*rounds, strict=True))
            print(f"{form}: Calibrant {ours}; Polars {plain}; {ours.seconds / plain.seconds:.1f} times", flush=True)
