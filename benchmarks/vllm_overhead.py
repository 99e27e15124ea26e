"""Tokens a second through the whole pipeline, beside a bare `vllm.LLM` on the same requests.

Usage: python benchmarks/vllm_overhead.py [QUESTIONS]
It needs vLLM, and is set for a CPU. The demo's facts are answered and sampled five times each. Loading is left out on
both sides: a first, small dataset loads the model, and the time is that of all steps of the second.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

from calibrant.engines.protocol import Request, group_by_prompt
from calibrant.engines.ray_session import PRIVATE_VLLM
from calibrant.operations.demo import fact_questions
from measuring import fetch, run_project

MODEL, SAMPLES = "HuggingFaceTB/SmolLM2-135M-Instruct", 5
OPTIONS = {"dtype": "float32", "max_model_len": 1024}
SPANS = """
SELECT epoch(max(written_at) FILTER (table_name = 'generations') - min(written_at)) AS generating,
    epoch(max(written_at)) - (SELECT epoch(max(written_at)) FROM lineage WHERE experiment LIKE 'warm%') AS whole
FROM lineage WHERE experiment LIKE 'facts%'
"""


def through_the_pipeline(questions: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        questions[:4].write_parquet(Path(folder, "warm.parquet"))
        questions[4:].write_parquet(Path(folder, "facts.parquet"))
        run_project(
            folder,
            models={"m": {"engine": "vllm", "model": MODEL, **OPTIONS, "options": {"enforce_eager": True}}},
            datasets={name: {"path": f"{name}.parquet", "task": {"max_tokens": 24}} for name in ("warm", "facts")},
            methods=["log_probability", "self_consistency"],
            sampling={"samples": SAMPLES},
        )
        columns = "experiment, prompt, max_tokens, temperature, sample, completion_tokens"
        calls = fetch(folder, f"SELECT {columns} FROM generations ORDER BY prompt, sample")
        return calls, fetch(folder, SPANS).row(0, named=True)


def bare(llm, calls: pl.DataFrame) -> tuple[int, float]:
    from vllm import SamplingParams

    groups = group_by_prompt(
        Request(tuple(tuple(turn.values()) for turn in json.loads(prompt)), limit, heat, sample, True, not heat)
        for _, prompt, limit, heat, sample, _ in calls.rows()
    )
    sampling = [
        SamplingParams(n=len(rest) + 1, max_tokens=r.max_tokens, temperature=r.temperature, logprobs=5 * r.alternatives)
        for r, *rest in groups
    ]
    start = time.perf_counter()
    outputs = llm.chat([group[0].chat() for group in groups], sampling, use_tqdm=False)
    written = sum(len(each.token_ids) - (each.finish_reason == "stop") for output in outputs for each in output.outputs)
    return written, time.perf_counter() - start


if __name__ == "__main__":
    os.environ.update(PRIVATE_VLLM, VLLM_CPU_KVCACHE_SPACE="2")
    calls, spans = through_the_pipeline(fact_questions().sample(4 + int(sys.argv[1]) if sys.argv[1:] else 204, seed=0))
    from vllm import LLM

    llm, timed = LLM(MODEL, **OPTIONS, enforce_eager=True, generation_config="vllm"), pl.col("experiment") == "facts__m"
    bare(llm, calls.remove(timed))
    (written, seconds), ours = bare(llm, calls.filter(timed)), calls.filter(timed)["completion_tokens"].sum()
    print(f"Bare: {written:,} tokens in {seconds:.1f} s, {written / seconds:.1f} a second")
    for name, span in spans.items():
        print(
            f"Ours, {name}: {ours:,} in {span:.1f} s, {ours / span:.1f} a second, {ours / span * seconds / written:.1%}"
        )
