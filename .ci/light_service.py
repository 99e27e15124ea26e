"""Fit a calibrator of each kind with the real default models, and serve them from this install and from a light one.

Usage, in an empty folder: python light_service.py LIGHT_ENVIRONMENT
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import polars as pl
from polars.testing import assert_frame_equal

from support.data import grounded, invoices, paired

MAX_BYTES = 800e6
HEAVY_PACKAGES = ("torch", "ray", "dagster")


def fit(calibrant: Path) -> dict[str, list[dict[str, object]]]:
    """Make and run a project. Return new rows for each route of its server."""
    small, large = paired(120).values()
    small = small.with_columns(opinion_big="It is " + large["answer"], opinion_big_score_stated=large["score_stated"])
    frames = {"small": small, "large": large, "claims": grounded(60).drop("spans"), "records": invoices(60)}
    for name, rows in frames.items():
        rows.write_ndjson(f"{name}.jsonl")
    datasets = {name: {"path": f"{name}.jsonl"} for name in frames}
    datasets["claims"]["methods"] = ["grounding", "grounding_nli"]
    cascades = {"both": {"stages": ["small", "large"], "max_accuracy_loss": 0.01}}
    Path("calibrant.yaml").write_text(json.dumps({"datasets": datasets, "cascades": cascades, "test_share": 0}))
    subprocess.run([calibrant, "run"], check=True)

    reply = {"answer": "12", "score_stated": 0.7}
    # Units, formulas and Chinese numerals each have a library, which loads only when a text has one.
    opinions = [("3 km", "3,000 m"), (r"\frac{x+1}{2}", r"\frac{1+x}{2}"), ("三十五", "35")]
    answers = [{**reply, "question": "How much?", "answer": own, "opinion_big": other} for own, other in opinions]
    rows = {
        "small": answers,
        "claims": grounded(3, seed=1).select("question", "context", "answer").to_dicts(),
        "records": invoices(3, seed=1).select("question", "context", "answer").to_dicts(),
    }
    routes = {f"experiments/{name}/{action}": rows[name] for name in rows for action in ("predict", "explain", "hedge")}
    return routes | {"cascades/both/predict": [{"question": "Which?", "small": reply, "large": reply}]}


def served(calibrant: Path, routes: dict[str, list[dict[str, object]]], **variables: str) -> dict[str, pl.DataFrame]:
    """Start a server on loopback, and return what each route replies."""
    command, replies = [calibrant, "serve", "--port", "0"], {}
    with subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.PIPE, text=True) as server:
        try:
            while not (address := re.search(r"http://127[\d.:]+", line := server.stderr.readline())):
                assert line, "the server stopped"
                print(line, end="")
            for route, rows in routes.items():
                reply = httpx2.post(f"{address[0]}/v1/{route}", json={"rows": rows}, timeout=120, trust_env=False)
                assert reply.is_success, f"{route}: {reply.text}"
                replies[route] = pl.DataFrame(reply.json()["rows"])
        finally:
            server.kill()
            print(server.stderr.read(), end="")
    return replies


if __name__ == "__main__":
    full, light = Path(sys.prefix), Path(sys.argv[1]).resolve()
    routes = fit(full / "bin/calibrant")
    expected = served(full / "bin/calibrant", routes)
    found = served(light / "bin/calibrant", routes, HF_HOME=str(Path("no-models-yet").resolve()), PYTHONPATH="")
    for route in routes:
        assert expected[route]["probability"].null_count() == 0, route
        assert_frame_equal(found[route], expected[route])
    assert "grounding_nli" in expected["experiments/claims/explain"].write_json(), "the NLI model played no part"

    refusal = subprocess.run([light / "bin/calibrant", "run"], capture_output=True, text=True)
    assert refusal.returncode == 1 and "A light install only serves" in refusal.stderr, refusal.stderr
    assert not [path for name in HEAVY_PACKAGES for path in light.glob(f"lib/*/site-packages/{name}")]
    size = sum(path.stat().st_size for path in (light / "lib").rglob("*") if path.is_file())
    assert size < MAX_BYTES, f"the light install has {size / 1e6:.0f} MB"
    print(f"The light install has {size / 1e6:.0f} MB, and gave the same replies on {len(routes)} routes.")
