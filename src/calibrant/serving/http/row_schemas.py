"""Describe the row that each experiment takes, with an example that it accepts, for the listing and for `/docs`."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from calibrant.answers.kinds import KINDS
from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.inputs import Inputs
from calibrant.calibration.signals import NumericSignal
from calibrant.datasets.layout import FEATURE_PREFIX, SCORE_PREFIX
from calibrant.engines.reply_shapes import Json
from calibrant.scoring.registry import known_methods
from calibrant.serving.calibrator import Calibrator
from calibrant.serving.http.champions import Champion
from calibrant.serving.http.requests import MAX_ROWS

QUESTION = "Who wrote Emma?"
JSON_TYPES = {str: "string", float: "number", list: "array", dict: "object"}
CHAT_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"example": {"messages": [{"role": "user", "content": QUESTION}]}}},
    }
}


def stand_ins(inputs: Inputs) -> dict[str, list[str]]:
    """Return, for each score that can come in several ways, the columns of which a row needs only one."""
    ways = {}
    for method in known_methods(inputs.methods):
        if method.source and not method.reads:
            columns = [SCORE_PREFIX + method.name, inputs.methods[method.name], method.source.field]
            ways[columns[0]] = list(dict.fromkeys(columns))[1:]
    return ways


def with_experiments(document: Json, champions: Mapping[str, Champion]) -> Json:
    """Return the OpenAPI document with routes for each experiment, in place of those that take any name."""
    paths = dict(document["paths"])
    calibrators = {name: each for name, each in champions.items() if isinstance(each, Calibrator)}
    for action in ("predict", "explain", "hedge") if calibrators else ():
        generic = paths.pop(f"/v1/experiments/{{name}}/{action}")
        for name, calibrator in calibrators.items():
            route = deepcopy(generic)
            route["post"] |= {"parameters": [], "operationId": f"{action}_{name}", "tags": [name]}
            route["post"]["requestBody"]["content"]["application/json"] = _body(calibrator)
            paths[f"/v1/experiments/{name}/{action}"] = route
    return {**document, "paths": paths}


def _body(calibrator: Calibrator) -> Json:
    fitted, required = calibrator._fitted, calibrator.required_inputs
    values = {field: _example(field, fitted) for field in (*required, *calibrator.optional_inputs)}
    properties: Json = {field: {"type": [JSON_TYPES[type(value)], "null"]} for field, value in values.items()}
    for score, others in stand_ins(fitted.inputs).items():
        for field in properties.keys() & {score, *others}:
            rest = " or ".join(name for name in (score, *others) if name != field)
            properties[field].setdefault("description", f"For {score}, {rest} can stand in.")
    row = {"type": "object", "properties": properties, "required": required}
    example = {"rows": [{field: values[field] for field in required}]}
    schema = {"type": "object", "properties": {"rows": {"type": "array", "items": row, "maxItems": MAX_ROWS}}}
    return {"schema": {**schema, "required": ["rows"], "examples": [example]}, "example": example}


def _example(field: str, fitted: CalibratorVersion) -> Any:
    inputs = fitted.inputs
    task = (
        inputs.dataset.task if inputs.dataset.task.kind or inputs.dataset.task.declared_labels else inputs.implied_task
    )
    labels = task.declared_labels or (["True", "False"] if task.kind == "true_false" else [])
    labels = ["A", "B"] if "options" in inputs.fields else labels
    answer = (
        labels[0]
        if labels
        else '{"author": "Jane Austen"}'
        if KINDS[task.kind or "short_answer"].has_fields
        else "Jane Austen"
    )
    if field.startswith(SCORE_PREFIX):
        score = inputs.dataset.scores.get(field.removeprefix(SCORE_PREFIX))
        return 0.5 * score.scale if score and isinstance(score.scale, float) else 0.5
    if field.startswith(FEATURE_PREFIX):
        signals = fitted.probability_model.signals
        return next(
            (each.median for each in signals if each.name == field and isinstance(each, NumericSignal)), "other"
        )
    token = {"token": answer, "logprob": -0.1}
    choice = {
        "message": {"content": answer},
        "logprobs": {"content": [{**token, "top_logprobs": [token, {"token": "?", "logprob": -3.0}]}]},
    }
    claim_scores = {
        name: 0.5 for stage in fitted.probability_model.stages for name in getattr(stage, "given_scores", [])
    }
    examples = {
        "question": QUESTION,
        "context": "Emma is a novel by Jane Austen.",
        "options": ["Jane Austen", "Oscar Wilde"],
        "category": "books",
        "reply": f"{answer}. Confidence: 90%",
        "samples": [answer] * 3,
        "completion": {"choices": [choice] * 3},
        "probabilities": {label: 1 / len(labels) for label in labels},
        "embedding": [1.0] * len(inputs.sample_embedding[1]),
        "messages": [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": answer}],
        "tools": [{"type": "function", "function": {"name": "search", "parameters": {"type": "object"}}}],
        "claims": [{"text": answer, **claim_scores}],
    }
    return examples.get(field, answer)
