"""uqlm's side of the benchmarks. It runs in an environment of its own:

    pip install uqlm==0.6.7 'pyarrow<21' langchain-openai

Usage: PEER_PYTHON benchmarks/peer.py sampling|long_text|ensemble|generating INPUT.parquet OUTPUT.json
"""

import asyncio
import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from langchain_openai import ChatOpenAI
from openai import APIError
from uqlm import BlackBoxUQ
from uqlm.calibration import ScoreCalibrator
from uqlm.longform.luq.unit_response import UnitResponseScorer
from uqlm.nli.nli import NLI
from uqlm.utils.results import UQResult
from uqlm.utils.tuner import Tuner

SCORERS = ["exact_match", "cosine_sim", "noncontradiction", "semantic_negentropy"]


def sampling(rows: pd.DataFrame) -> dict[str, object]:
    # uqlm takes the labels to be contradiction, neutral, entailment. This model has the last two swapped.
    predict = NLI.predict_batch
    NLI.predict_batch = lambda self, pairs: predict(self, pairs)[:, [0, 2, 1]]
    scorer = BlackBoxUQ(scorers=SCORERS, use_best=False, nli_model_name="cross-encoder/nli-deberta-v3-xsmall")
    start = time.perf_counter()
    result = scorer.score(list(rows["answer"]), [*map(list, rows["samples"])], show_progress_bars=False)
    return {"seconds": time.perf_counter() - start, **{name: [*map(float, result.data[name])] for name in SCORERS}}


def long_text(rows: pd.DataFrame) -> dict[str, object]:
    """Its long-text scorer (LUQ), which reads each sentence against each whole sample."""
    predict = NLI.predict_batch
    NLI.predict_batch = lambda self, pairs: predict(self, pairs)[:, [0, 2, 1]]
    scorer = UnitResponseScorer(nli_model_name="cross-encoder/nli-deberta-v3-xsmall")
    start = time.perf_counter()
    result = scorer.evaluate(
        [[claim["text"] for claim in claims] for claims in rows["claims"]], [*map(list, rows["samples"])]
    )
    scores = {name: [float(score) for own in lists for score in own] for name, lists in result.to_dict().items()}
    return {"seconds": time.perf_counter() - start, **scores}


def ensemble(rows: pd.DataFrame) -> dict[str, object]:
    """Its tuned weights on the score columns, and then its isotonic calibration."""
    scores, train = rows.filter(like="score_").to_numpy(float).T, (rows["split"] == "train").to_numpy()
    scores = np.where(np.isnan(scores), np.nanmedian(scores[:, train], 1, keepdims=True), scores)
    correct = rows["correct"][train].tolist()
    tuned = (np.array(Tuner().tune_params(scores[:, train].tolist(), correct)["weights"]) @ scores).clip(0, 1)
    fitted, whole = (UQResult({"data": {"tuned": each}, "metadata": {}}) for each in (tuned[train], tuned))
    calibrator = ScoreCalibrator("isotonic")
    calibrator.fit(fitted, correct)
    calibrator.transform(whole)
    return {"tuned": tuned.tolist(), "isotonic": whole.data["calibrated_tuned"].tolist()}


def generating(rows: pd.DataFrame) -> dict[str, object]:
    """Answers and samples from a server, scored by exact match."""
    url, retries, samples = rows.loc[0, ["url", "retries", "samples"]]
    model = ChatOpenAI(model="doubler", base_url=url, api_key="none", temperature=0, max_retries=int(retries))
    scorer = BlackBoxUQ(model, scorers=["exact_match"], use_best=False)
    try:
        asyncio.run(scorer.generate_and_score(list(rows["question"]), int(samples), show_progress_bars=False))
    except APIError as error:
        return {"error": f"stopped by {type(error).__name__}"}
    return {"at": time.time()}


if __name__ == "__main__":
    job, source, output = sys.argv[1:]
    jobs = {work.__name__: work for work in (sampling, long_text, ensemble, generating)}
    Path(output).write_text(json.dumps(jobs[job](pd.read_parquet(source))))
