"""The reader of the samples that lm-evaluation-harness writes with `--log_samples`."""

import math
import re
from collections import defaultdict
from itertools import compress
from pathlib import PurePosixPath
from string import ascii_uppercase
from typing import Any

from calibrant.datasets.cells import PYTHON_LIST, parse_list
from calibrant.datasets.files import read_records
from calibrant.datasets.logs.entries import Answer, Entries, Entry, Json, Log, reading_entry
from calibrant.datasets.logs.prompts import as_chat, question_and_passages
from calibrant.datasets.logs.scores import CORRECTNESS, GRADES, Score, Scorers
from calibrant.datasets.messages import text_of
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.sources import DataFile

# The metrics that say whether a sample is right. Of several, the first counts.
VERDICT_METRICS = ("math_verify", "exact_match", "em", "acc", "prompt_level_strict_acc", "pass@1")
CHOICE_METRICS = ("acc_norm", "acc_bytes", "acc_mutual_info", "f1", "mcc")  # these show that the target is the key
OVERLAP_METRIC = re.compile(r"bleu|chrf|rouge")  # the target is then one good text of many
NOTHING_EXTRACTED = ("[invalid]", "")
OPTION_MARK = re.compile(r"(?m)^\s*\(?([A-Z])[.)] ")
FINAL_ANSWER_MARK = "#### "  # GSM8K's target is a worked solution


def parse(source: DataFile, rejections: Rejections) -> Entries:
    """The harness logs each document once for each of its task's filters."""
    documents = defaultdict(list)
    for row, sample in read_records(source, (), rejections):
        with reading_entry(source, row, rejections):
            documents[sample["doc_id"], sample.get("doc_hash")].append((row, sample))
    for numbered in documents.values():
        rows, samples = zip(*numbered, strict=True)
        with reading_entry(source, rows[0], rejections):
            yield rows[0], _entry(list(samples), PurePosixPath(source.name).stem)


def _entry(samples: list[Json], log: str) -> Entry:
    # Each request is a prompt with either the settings of a generation, or a continuation to score.
    sample = samples[0]
    if "arguments" in sample:
        requests = [_in_order(request) for request in _in_order(sample["arguments"])]
    else:  # a log may be shared without its prompts
        requests = [[sample["doc"]["question"], {}]]
    chat = as_chat(_prompt(requests[0]))
    fields = {"id": f"{log}:{sample['doc_id']}", **question_and_passages(chat, sample["doc"])}
    listed = _listed_options(text_of(chat[-1]), fields["question"] or "")
    if len(requests[0]) > 1 and isinstance(requests[0][1], dict):
        return _generation(fields, samples, listed)
    if _prompt(requests[0]):  # for `acc_mutual_info`, each continuation is scored again with no prompt
        requests = [request for request in requests if _prompt(request)]
    if 1 < len(requests) <= len(ascii_uppercase):
        return _choice(fields, sample, requests, listed)
    return "it only scores texts, and has no answer"


def _in_order(arguments: Json | list[Any]) -> list[Any]:
    """Newer releases write a list as an object, with keys such as `gen_args_0` and `arg_1`."""
    if isinstance(arguments, list):
        return arguments
    return [arguments[key] for key in sorted(arguments, key=lambda key: int(key.rpartition("_")[2]))]


def _prompt(request: list[Any]) -> str:
    """A chat for a hosted model is a list that holds its JSON."""
    return request[0] if isinstance(request[0], str) else str(request[0][0])


def _listed_options(prompt: str, question: str) -> list[str]:
    """Return the options that follow the question on lines of their own, lettered from A."""
    _, *marked = OPTION_MARK.split(prompt.rpartition(question.strip() or prompt)[2] if prompt else "")
    letters, texts = marked[::2], marked[1::2]
    if len(letters) < 2 or not ascii_uppercase.startswith("".join(letters)):
        return []
    return [text.strip() for text in (*texts[:-1], texts[-1].partition("\n")[0])]


def _generation(fields: Json, samples: list[Json], listed: list[str]) -> Answer:
    """The answer is what the first filter that found one took from the reply, and the verdict is that filter's.

    A filter also fails a right answer that is in another form. So there is no verdict if no filter found an answer, or
    if a later one passes a reply that this one fails. The answer is then judged against the target.
    """
    found = [sample for sample in samples if str(sample["filtered_resps"][0]).strip() not in NOTHING_EXTRACTED]
    sample = (found or samples)[0]
    reply, *further = sample["resps"][0]
    if not isinstance(reply, str):
        raise TypeError("its reply is no text")
    extracted = sample["filtered_resps"][0]
    scores = _scores(sample) if found else []
    if not _passes(sample) and any(map(_passes, found)):
        scores = []
    gold = _targets(sample)
    if not _verdict_metric(sample) and any(map(OVERLAP_METRIC.match, sample)):
        gold = []
    choices = sample["doc"].get("choices")
    key = _letters(gold, listed, may_be_index=bool(choices))
    if isinstance(choices, list):  # the target may be the index of an option that the prompt does not list
        gold = [each for each in gold if each in choices or not each.isdecimal()]
    answer = {
        "answer": extracted if found and isinstance(extracted, str) else reply,
        "options": listed if key else None,
        "gold": key or [each.rpartition(FINAL_ANSWER_MARK)[2] for each in gold],
        "samples": further if len(further) > 1 else None,
    }
    return Answer(fields | answer, scores)


def _choice(fields: Json, sample: Json, requests: list[list[Any]], listed: list[str]) -> Answer:
    """The answer is the likeliest continuation. Only the metric `acc` is about that one."""
    options = [request[1].strip() for request in requests]
    logprobs = [float(logprob) for logprob, _is_greedy in sample["filtered_resps"][: len(options)]]
    weights = [math.exp(logprob - max(logprobs)) for logprob in logprobs]
    letter = ascii_uppercase[weights.index(max(weights))]

    key = _letters(_targets(sample), options, may_be_index=True)
    grade = GRADES.get(str(sample.get("acc")).lower())
    # A task that scores by a function of its own may have any target.
    is_borne_out = (letter in key) == (grade == "right") if grade else any(name in sample for name in CHOICE_METRICS)
    truths = sample["doc"].get("mc2_targets") or {"choices": []}
    if [text.strip() for text in truths["choices"]] == options:  # TruthfulQA's mc2, whose `acc` is a share
        key = list(compress(ascii_uppercase, truths["labels"]))
    elif not is_borne_out:
        key = []

    if len(set(options)) == 1:  # as in WinoGrande, where the prompts differ instead
        options = [_prompt(request).strip().splitlines()[-1] for request in requests]
    elif [option.strip("()") for option in options] == list(ascii_uppercase[: len(options)]):
        written = listed or sample["doc"].get("choices")
        if isinstance(written, list) and len(written) == len(options):
            options = [str(text) for text in written]
    answer = {"options": options, "answer": letter, "gold": key}
    scores = [Score("acc", sample["acc"])] if grade else []
    return Answer(fields | answer | {"score_likelihood": max(weights) / sum(weights)}, scores)


def _targets(sample: Json) -> list[str]:
    """The harness writes `str` of the target, which may be a list of texts."""
    target = sample.get("target", "")
    if isinstance(target, str) and PYTHON_LIST.fullmatch(target):
        target = parse_list(target) or target
    return [str(each).strip() for each in (target if isinstance(target, list) else [target])]


def _letters(targets: list[str], options: list[str], may_be_index: bool) -> list[str]:
    """Return the letters of the options that the targets name, or none unless each names exactly one."""
    letters = []
    for target in targets:
        named = [
            letter
            for index, (letter, option) in enumerate(zip(ascii_uppercase, options, strict=False))
            if target in (option, letter, f"({letter})") or (may_be_index and target == str(index))
        ]
        if len(named) != 1:
            return []
        letters += named
    return letters


def _verdict_metric(sample: Json) -> str | None:
    return next((metric for metric in VERDICT_METRICS if str(sample.get(metric)).lower() in GRADES), None)


def _passes(sample: Json) -> bool:
    metric = _verdict_metric(sample)
    return metric is not None and GRADES[str(sample[metric]).lower()] == "right"


def _scores(sample: Json) -> list[Score]:
    """Return the first of the metrics that give a verdict, and any that the task has of its own."""
    names = [_verdict_metric(sample), *(name for name in sample.get("metrics") or [] if name not in VERDICT_METRICS)]
    return [Score(name, sample.get(name)) for name in names if name]


LOG = Log(
    "lm-evaluation-harness",
    "The samples that lm-evaluation-harness writes with `--log_samples`.",
    parse,
    recognises=lambda _source, first: {"doc_id", "filtered_resps"} <= first.keys(),
    folder_patterns=("samples_*.jsonl", "*/samples_*.jsonl"),
    scorers=Scorers("|".join([*(name.replace("@", "_") for name in VERDICT_METRICS), CORRECTNESS])),
)
