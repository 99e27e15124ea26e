"""Write the folder of a Rewarding Doubt training job: its plan, and its rows as token ids."""

import json
from dataclasses import fields
from pathlib import Path

import polars as pl

from calibrant._internal.column_hashes import uniform
from calibrant._internal.files import atomic_write
from calibrant._internal.hashing import digest
from calibrant.answers.kind import Row
from calibrant.answers.kinds import IS_LIST
from calibrant.calibration.rows import MIN_LABELS, TRAINING
from calibrant.config import Model, Task
from calibrant.doubt.cross_fitting import deal_folds
from calibrant.doubt.job import FOLD_JOBS, FOLDS, PLAN, ROWS, Plan
from calibrant.doubt.methods import NUMBERS, doubt_request
from calibrant.engines.local import ChatTokenizer
from calibrant.errors import CalibrantError, first_line
from calibrant.metrics.audit import HELD
from calibrant.steps.experiments import Experiment
from calibrant.store.warehouse import Warehouse
from calibrant.tables import ANSWER_KEY

# The paper's scales of the reward, for questions with one answer and with several.
REWARD_SCALE, ANSWER_SET_REWARD_SCALE = 10, 5


def local_model(experiment: Experiment) -> Model:
    """Return the experiment's model, or refuse if its weights are not at hand."""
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
    """Write the job's folder and return it. It is named by a hash of its content, so the same job resumes."""
    model = local_model(experiment)
    settings, task = experiment.project.settings.doubt, experiment.dataset.task
    labelled = answers.join(examples, on="example_id").filter(TRAINING).drop_nulls("answer")
    labelled = labelled.join(arrivals.filter(HELD), on=ANSWER_KEY, how="anti").sort(ANSWER_KEY)
    _check_enough_labels(labelled)

    tokenizer = chat_tokenizer(model)
    requests = [doubt_request(row, task) for row in labelled.iter_rows(named=True)]
    encoded, _too_long = tokenizer.encode(requests)
    tokens = {prompt.samples[0]: prompt.tokens for prompt in encoded}
    rows = labelled.select(
        "example_id",  # so that `forget` can tell which jobs had a row
        "group_id",
        "correct",
        tokens=pl.Series([tokens.get(request) for request in requests], dtype=pl.List(pl.Int32)),
        is_validation=uniform(labelled["group_id"], "validation") < settings.validation_share,
    ).drop_nulls()

    shortest = labelled.row(labelled["question"].str.len_chars().arg_min() or 0, named=True)
    plan = Plan(
        model=model.model,
        revision=model.revision,
        options=model.options if model.engine == "transformers" else {},
        action_tokens=_action_tokens(tokenizer, shortest, task),
        reward_scale=ANSWER_SET_REWARD_SCALE if labelled.filter(IS_LIST).height else REWARD_SCALE,
        **settings.model_dump(include={field.name for field in fields(Plan)}),
    )
    content = [vars(plan), rows.drop("example_id", "group_id").rows()]
    folds = deal_folds(rows, settings.folds) if settings.folds else None
    name = digest(content if folds is None else [*content, folds.rows()])[:12]
    folder = Warehouse(experiment.project.warehouse_path).training_jobs(experiment.name) / name
    if not folder.exists():
        with atomic_write(folder) as draft:
            _write_job(draft, plan, rows, "Label more.")
            if folds is not None:
                folds.write_parquet(draft / FOLDS)
                for fold in range(folds["fold"].to_numpy().max() + 1):
                    others = rows.filter(folds["fold"] != fold)
                    _write_job(draft / FOLD_JOBS / str(fold), plan, others, "Label more, or raise doubt.folds.")
    return folder


def _write_job(folder: Path, plan: Plan, rows: pl.DataFrame, remedy: str) -> None:
    if not 0 < rows["is_validation"].sum() <= rows.height - 2 * plan.processes:
        raise CalibrantError(f"There are too few groups of questions for both training and validation. {remedy}")
    folder.mkdir(parents=True)
    (folder / PLAN).write_text(json.dumps(vars(plan)))
    rows.drop("group_id").write_parquet(folder / ROWS)


def chat_tokenizer(model: Model) -> ChatTokenizer:
    import transformers

    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(model.model, revision=model.revision)
    except (OSError, ValueError) as error:
        raise CalibrantError(f"Cannot load {model.model}: {first_line(error)}") from error
    return ChatTokenizer(tokenizer, model, model.max_model_len or tokenizer.model_max_length)


def _check_enough_labels(labelled: pl.DataFrame) -> None:
    if labelled.height < MIN_LABELS:
        raise CalibrantError(f"{labelled.height} training answers have a label, and training takes {MIN_LABELS}.")
    if labelled["correct"].n_unique() == 1:
        raise CalibrantError("The labelled training answers are all right or all wrong, so there is no doubt to learn.")


def _action_tokens(tokenizer: ChatTokenizer, row: Row, task: Task) -> list[list[int]]:
    """Return the tokens with which the model writes each confidence from 0 to 10 at the end of a prompt."""
    prompt = tokenizer.tokens(doubt_request(row, task, ""))
    completed = [tokenizer.tokens(doubt_request(row, task, number)) for number in NUMBERS]
    actions = [tokens[len(prompt) :] for tokens in completed]
    *digits, ten = actions
    prompt_is_unchanged = all(tokens[: len(prompt)] == prompt for tokens in completed)
    one_token_each = all(len(digit) == 1 for digit in digits) and (len(ten) == 1 or ten == digits[1] + digits[0])
    if not (prompt_is_unchanged and one_token_each):
        raise CalibrantError("The model's tokenizer does not give each digit a token of its own, which training needs.")
    return actions
