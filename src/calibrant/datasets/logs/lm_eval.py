"""The reader of the samples that lm-evaluation-harness writes with `--log_samples`."""

import math
from pathlib import PurePosixPath
from string import ascii_uppercase
from typing import Any

from calibrant.datasets.files import read_records
from calibrant.datasets.logs.entries import Entries, Entry
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.sources import DataFile

QUESTION_KEYS = ("question", "Question", "problem", "query", "input", "prompt")
# The metrics that say whether a sample is right. Of several, the first counts.
VERDICT_METRICS = ("math_verify", "exact_match", "em", "acc", "prompt_level_strict_acc", "pass@1")
VERDICTS = dict.fromkeys(("1", "1.0", "true"), True) | dict.fromkeys(("0", "0.0", "false"), False)
NOTHING_EXTRACTED = "[invalid]"


def parse(source: DataFile, rejections: Rejections) -> Entries:
    """The harness logs each document once for each of its task's filters. Only the first filter is read."""
    first_filter = None
    for row, sample in read_records(source.path, source.name, (), rejections):
        first_filter = first_filter or sample.get("filter")
        if sample.get("filter") != first_filter:
            yield row, f"they repeat the documents under another filter than {first_filter}"
        else:
            yield row, _entry(sample, PurePosixPath(source.name).stem)


def _entry(sample: dict[str, Any], log: str) -> Entry:
    # Each request is a prompt with either the settings of a generation, or a continuation to score.
    arguments = sample["arguments"]
    requests = [_in_order(request) for request in _in_order(arguments)]
    prompt = requests[0][0] if isinstance(requests[0][0], str) else str(requests[0][0][0])
    # The prompt also has the few-shot examples and the template, which every question shares.
    asked = (sample["doc"].get(key) for key in QUESTION_KEYS)
    question = next(
        (text for text in asked if isinstance(text, str) and text.strip() and text.strip() in prompt), prompt
    )
    values = (str(sample.get(metric)).lower() for metric in VERDICT_METRICS)
    correct = next((VERDICTS[value] for value in values if value in VERDICTS), None)
    shared = {"id": f"{log}:{sample['doc_id']}", "question": question, "correct": correct}
    if len(requests[0]) > 1 and isinstance(requests[0][1], dict):
        return shared | _generation(sample)
    if 1 < len(requests) <= len(ascii_uppercase):
        return shared | _choice(sample, requests)
    return "they only score a text, and have no answer"


def _in_order(arguments: dict[str, Any] | list[Any]) -> list[Any]:
    """Newer releases write a list as an object, with keys such as `gen_args_0` and `arg_1`."""
    if isinstance(arguments, list):
        return arguments
    return [arguments[key] for key in sorted(arguments, key=lambda key: int(key.rpartition("_")[2]))]


def _generation(sample: dict[str, Any]) -> dict[str, Any]:
    """The answer is the one that the harness judged: what its filter took from the reply, if it took anything."""
    reply, *further = sample["resps"][0]
    extracted, target = sample["filtered_resps"][0], sample["target"]
    return {
        "answer": extracted if isinstance(extracted, str) and extracted != NOTHING_EXTRACTED else reply,
        "gold": [str(each) for each in target] if isinstance(target, list) else [str(target)],
        "samples": further if len(further) > 1 else None,
    }


def _choice(sample: dict[str, Any], requests: list[list[Any]]) -> dict[str, Any]:
    """The answer is the likeliest continuation, as for the metric `acc`."""
    options = [continuation.strip() for _, continuation in requests]
    letters = list(ascii_uppercase[: len(options)])
    written = sample["doc"].get("choices")
    if len(set(options)) == 1:  # as in WinoGrande, where the prompts differ instead
        options = [prompt.strip().splitlines()[-1] for prompt, _ in requests]
    elif options == letters and isinstance(written, list) and len(written) == len(options):
        options = [str(each) for each in written]
    logprobs = [float(logprob) for logprob, _is_greedy in sample["filtered_resps"]]
    weights = [math.exp(logprob - max(logprobs)) for logprob in logprobs]
    return {
        "options": options,
        "answer": letters[weights.index(max(weights))],
        "score_likelihood": max(weights) / sum(weights),
    }
