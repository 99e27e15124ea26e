"""An experiment's side of Rewarding Doubt: the job that it asks for, and the adapter that it uses."""

import json
from dataclasses import fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from calibrant._internal.files import atomic_write
from calibrant._internal.hashing import digest, uniform
from calibrant.calibration.rows import HELD, MIN_LABELS, TRAINING
from calibrant.config import Model
from calibrant.doubt.job import ADAPTER, PLAN, RESULT, ROWS, Plan
from calibrant.engines.local import ChatTokenizer
from calibrant.engines.protocol import Request
from calibrant.errors import CalibrantError, first_line
from calibrant.scoring.doubt import ALTERNATIVES, NUMBERS, doubt_request
from calibrant.steps.experiments import Experiment
from calibrant.store.warehouse import Warehouse
from calibrant.tables import ANSWER_KEY, PPO_RUNS, PPO_STEPS

REWARD_SCALE, WITH_SEVERAL_ANSWERS = 10, 5


class Adapter(NamedTuple):
    model: Model
    folder: Path


def local_model(experiment: Experiment) -> Model:
    if not experiment.model:
        raise CalibrantError(
            f"{experiment.name} has recorded answers and no model to train. Name a local one, as in "
            f"`calibrant add FILE --name {experiment.dataset_name} --model HUGGING_FACE_NAME --replace`."
        )
    if experiment.model.engine == "openai":
        raise CalibrantError(
            f"{experiment.model_name} is behind a server. Training needs its weights: use transformers or vllm."
        )
    return experiment.model


def prepare_job(experiment: Experiment, examples: pl.DataFrame, answers: pl.DataFrame, arrivals: pl.DataFrame) -> Path:
    """The job's folder. It is named by what it holds, so asking for the same job again resumes it."""
    model, settings, task = local_model(experiment), experiment.project.settings.doubt, experiment.dataset.task
    labelled = answers.join(examples, on="example_id").filter(TRAINING).drop_nulls("answer")
    labelled = labelled.join(arrivals.filter(HELD), on=ANSWER_KEY, how="anti").sort(ANSWER_KEY)
    _check_enough(labelled)
    chat, requests = chat_tokenizer(model), [doubt_request(row, task) for row in labelled.iter_rows(named=True)]
    tokens = {group[0]: prompt for group, prompt in chat.encode(requests)[0]}  # one that is too long is left out
    rows = labelled.select(
        "correct",
        tokens=pl.Series([tokens.get(request) for request in requests], dtype=pl.List(pl.Int32)),
        is_validation=uniform(labelled["group_id"], "validation") < settings.validation_share,
    ).drop_nulls()
    if not 0 < rows["is_validation"].sum() <= rows.height - 2 * settings.processes:
        raise CalibrantError("There are too few groups of questions for both training and validation. Label more.")
    plan = Plan(
        model=model.model,
        revision=model.revision,
        options=model.options if model.engine == "transformers" else {},
        action_tokens=_action_tokens(
            chat, labelled[int(labelled["question"].str.len_chars().arg_min() or 0)], experiment
        ),
        reward_scale=WITH_SEVERAL_ANSWERS if "answer_set" in labelled["kind"] else REWARD_SCALE,
        **settings.model_dump(include={field.name for field in fields(Plan)}),
    )
    folder = experiment.project.warehouse_path / "adapters" / experiment.name / digest([vars(plan), rows.rows()])[:12]
    if not folder.exists():
        with atomic_write(folder) as draft:
            draft.mkdir()
            (draft / PLAN).write_text(json.dumps(vars(plan)))
            rows.write_parquet(draft / ROWS)
    return folder


def record_run(history: pl.DataFrame, folder: Path, experiment: Experiment) -> pl.DataFrame:
    """The table `ppo_runs`, with this finished job as the one in use."""
    path = (folder / ADAPTER).relative_to(experiment.project.warehouse_path).as_posix()
    if path not in history["adapter_path"]:
        plan, result = Plan.read(folder), json.loads((folder / RESULT).read_text())
        is_validation = pl.read_parquet(folder / ROWS, glob=False)["is_validation"]
        line = {
            **vars(plan),
            **result["best"],
            "run": history.height + 1,
            "finished_at": datetime.now(UTC),
            "model_name": experiment.model_name,
            "settings": json.dumps(vars(plan)),
            "adapter_path": path,
            "device": result["device"],
            "training_rows": (~is_validation).sum(),
            "validation_rows": is_validation.sum(),
            "steps": len(result["steps"]) - 1,
            "best_step": result["best"]["step"],
        }
        history = history.vstack(pl.DataFrame([line], PPO_RUNS.schema))
    return history.with_columns(in_use=pl.col("adapter_path") == path)


def record_steps(earlier: pl.DataFrame, runs: pl.DataFrame, warehouse: Warehouse) -> pl.DataFrame:
    lines = [
        {"run": run, **step}
        for run, path in runs.join(earlier, on="run", how="anti").select("run", "adapter_path").rows()
        for step in json.loads((warehouse.root / path).with_name(RESULT).read_text())["steps"]
    ]
    return earlier.vstack(pl.DataFrame(lines, PPO_STEPS.schema))


def run_in_use(experiment: Experiment) -> dict[str, Any] | None:
    runs = Warehouse(experiment.project.warehouse_path).read(PPO_RUNS, experiment.dataset.adapter or experiment.name)
    return next(runs.filter("in_use").iter_rows(named=True), None)


def find_adapter(experiment: Experiment) -> tuple[Adapter | None, str | None]:
    """The adapter that gives the experiment's `rewarding_doubt`, or why there is none though one is wanted."""
    source = experiment.dataset.adapter or experiment.name
    remedy = f"There is no rewarding_doubt until `calibrant train {source}`"
    if not (run := run_in_use(experiment)):
        return (
            None,
            f"{remedy}." if experiment.dataset.adapter or "rewarding_doubt" in experiment.method_names else None,
        )
    model, folder = (
        experiment.project.settings.models.get(run["model_name"]),
        experiment.project.warehouse_path / run["adapter_path"],
    )
    if not model or model.engine == "openai" or (model.model, model.revision) != (run["model"], run["revision"]):
        return None, f"{remedy}: the model has changed since its adapter was trained."
    if not folder.exists():
        return None, f"{remedy}: {folder} is missing."
    reading = {"logprobs": True, "top_logprobs": ALTERNATIVES, "thinking_tokens": 0}
    return Adapter(model.model_copy(update=reading), folder), None


def _check_enough(labelled: pl.DataFrame) -> None:
    if labelled.height < MIN_LABELS:
        raise CalibrantError(f"{labelled.height} training answers have a label, and training takes {MIN_LABELS}.")
    if labelled["correct"].n_unique() == 1:
        raise CalibrantError("The labelled training answers are all right or all wrong, so there is no doubt to learn.")


def chat_tokenizer(model: Model) -> ChatTokenizer:
    import transformers

    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(model.model, revision=model.revision)
    except (OSError, ValueError) as error:
        raise CalibrantError(f"Cannot load {model.model}: {first_line(error)}") from error
    return ChatTokenizer(tokenizer, model, model.max_model_len or tokenizer.model_max_length)


def _action_tokens(chat: ChatTokenizer, example: pl.DataFrame, experiment: Experiment) -> list[list[int]]:
    """How each number is written at the end of a prompt."""
    requests: list[Request] = [
        doubt_request(example.row(0, named=True), experiment.dataset.task, said) for said in ("", *NUMBERS)
    ]
    prompt, *endings = map(chat.tokens, requests)
    *digits, ten = actions = [tokens[len(prompt) :] for tokens in endings]
    is_plain = all(len(digit) == 1 for digit in digits) and (len(ten) == 1 or ten == digits[1] + digits[0])
    if not is_plain or any(tokens[: len(prompt)] != prompt for tokens in endings):
        raise CalibrantError("The model's tokenizer does not give each digit a token of its own, which training needs.")
    return actions
