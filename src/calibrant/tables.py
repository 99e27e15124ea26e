"""Every table, declared once. The write check, the views, Dagster's graph and the docs come from here."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

TEXT, INTEGER, NUMBER, FLAG = pl.String(), pl.Int64(), pl.Float64(), pl.Boolean()
TEXTS, NUMBERS, TIME = pl.List(TEXT), pl.List(NUMBER), pl.Datetime("us", "UTC")
VECTOR = pl.List(pl.Float32())
ALTERNATIVE = pl.Struct({"token": TEXT, "logprob": NUMBER})


@dataclass(frozen=True)
class Column:
    name: str
    dtype: pl.DataType
    description: str
    required: bool = False


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    inputs: tuple["Table", ...]
    key: tuple[str, ...]  # unique within an experiment
    own_columns: tuple[Column, ...]
    follows: tuple["Table", ...] = ()  # further inputs, which are built only on request and may be absent
    shared: bool = False  # one for the whole project, with no `experiment`

    @property
    def columns(self) -> tuple[Column, ...]:
        experiment = Column("experiment", TEXT, "One dataset as answered by one model.", True)
        return self.own_columns if self.shared else (experiment, *self.own_columns)

    @cached_property
    def schema(self) -> pl.Schema:
        """The columns that a step works with. The store adds `experiment` as it writes."""
        return pl.Schema({column.name: column.dtype for column in self.own_columns})

    @cached_property
    def _blank(self) -> list[pl.Series]:
        """A null of each column."""
        return pl.DataFrame(schema=self.schema).clear(1).get_columns()

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(self._blank).clear()

    def conform(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The frame with exactly the declared columns and types. An absent column is null."""
        given = frame.to_dict()
        return pl.DataFrame(
            [
                given[blank.name].cast(blank.dtype) if blank.name in given else blank.new_from_index(0, frame.height)
                for blank in self._blank
            ]
        )

    def violations(self, frame: pl.DataFrame) -> list[str]:
        nulls = [c.name for c in self.own_columns if c.required and frame[c.name].has_nulls()]
        repeats = frame.height - frame.n_unique(self.key)
        return [f"{name} has nulls" for name in nulls] + ([f"{repeats} repeated keys"] if repeats else [])


EXAMPLE_ID = Column("example_id", TEXT, "The file's `id`, or else a hash of the content.", True)
ANSWER_INDEX = Column("answer_index", INTEGER, "0, unless the question has several answers.", True)
METHOD = Column("method", TEXT, "The confidence method.", True)
SPLIT = Column("split", TEXT, "`train` rows fit, `holdout` rows certify thresholds, and `test` rows only report.", True)
ANSWER_KEY = ("example_id", "answer_index")

EXAMPLES = Table(
    "examples",
    "One row per question under one task, with whatever its file recorded about it.",
    inputs=(),
    key=("example_id",),
    own_columns=(
        EXAMPLE_ID,
        Column("question", TEXT, "What is asked.", True),
        Column("context", TEXT, "A passage or conversation shown before the question."),
        Column("options", TEXTS, "The text of each choice, or the meaning of each rating."),
        Column("labels", TEXTS, "The allowed answers, such as A to D. Null for an open question."),
        Column("gold", TEXTS, "The accepted answers; a label, where there are labels."),
        Column("task", TEXT, "The task's name; its kind, unless the dataset has several.", True),
        Column("kind", TEXT, "The kind of task, such as `short_answer` or `ordinal`.", True),
        Column("instruction", TEXT, "The task's own instruction, if it has one."),
        Column("group_id", TEXT, "Rows of a group share a split and a fold, and are never neighbours.", True),
        SPLIT,
        Column("category", TEXT, "The file's `category`, for slicing."),
        Column("timestamp", TIME, "The file's `timestamp`, in UTC."),
        Column("kept", pl.Map(TEXT, TEXT), "The columns that the setting `keep` names, as in `kept['region']`."),
        Column("features", pl.Map(TEXT, TEXT), "The file's `feature_<name>` columns, which the calibrator reads."),
        Column("weight", NUMBER, "The file's `weight`: how many rows of the traffic a labelled row stands for."),
        Column("audited", FLAG, "The file's `audited`: whether the row was drawn for labelling at random."),
        Column("label_file", TEXT, "The file that its label came from, or else the row itself."),
        Column("recorded_answer", TEXT, "The file's `answer`. Null where a model answers here."),
        Column("recorded_correct", FLAG, "The file's `correct`."),
        Column("recorded_grade", TEXT, "The file's `grade`: `right`, `partly` or `wrong`."),
        Column("recorded_reply", TEXT, "The file's `reply`."),
        Column("recorded_samples", TEXTS, "The file's `samples`."),
        Column("recorded_scores", pl.Map(TEXT, NUMBER), "The file's scores by method, so that higher is surer."),
        Column("recorded_completion", TEXT, "The file's `completion`, or a batch's result, as JSON."),
        Column("recorded_probabilities", pl.Map(TEXT, NUMBER), "The file's probability for each label."),
        Column("recorded_embedding", VECTOR, "The file's `embedding`."),
    ),
)

GENERATIONS = Table(
    "generations",
    "One row per model call, failed ones included.",
    inputs=(EXAMPLES,),
    key=(*ANSWER_KEY, "purpose", "sample"),
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        Column("purpose", TEXT, "What the call was for: `answer`, `sample`, or a method's name.", True),
        Column("sample", INTEGER, "Which draw of the same prompt.", True),
        Column("prompt", TEXT, "The messages sent, as JSON. Null for a completion that a file recorded."),
        Column("temperature", NUMBER, "The sampling temperature."),
        Column("max_tokens", INTEGER, "The limit on the reply, besides the model's `thinking_tokens`."),
        Column("text", TEXT, "The reply, untouched."),
        Column("tokens", TEXTS, "The reply's tokens, where log-probabilities were asked for."),
        Column("logprobs", NUMBERS, "The natural log of each token's probability."),
        Column("alternatives", pl.List(pl.List(ALTERNATIVE)), "For each token, the likeliest at its place."),
        Column("hidden", VECTOR, "For `probe`: a late layer's state at the answer's last token."),
        Column("prompt_tokens", INTEGER, "Tokens read. A server's count for several samples is on the first."),
        Column("completion_tokens", INTEGER, "Tokens written, counted likewise."),
        Column("status", TEXT, "`ok`, `truncated`, `refused`, `too_long` or `failed`.", True),
        Column("reason", TEXT, "Why the status is not `ok`."),
        Column("reasoning", TEXT, "What the model thought first, where the server gives that apart from `text`."),
        Column("dropped", TEXTS, "Parameters that the server refuses, and that the call went without."),
    ),
)

ANSWERS = Table(
    "answers",
    "One row per answer, with whether it is right.",
    inputs=(EXAMPLES, GENERATIONS),
    key=ANSWER_KEY,
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        Column("answer", TEXT, "The final answer, without reasoning. Null if the call gave none."),
        Column("correct", FLAG, "Whether it is right. Null while unlabelled or unjudged."),
        Column("judge", TEXT, "What decided `correct`: a judge's name, or `user` for the file's own label."),
        Column("status", TEXT, "`ok`, `unreadable`, or the status of the call that gave no answer.", True),
        Column("reason", TEXT, "Why there is no answer or no verdict."),
    ),
)

LABEL_SCORES = Table(
    "label_scores",
    "One row per example, method and label: what the model said of each possible answer.",
    inputs=(EXAMPLES, GENERATIONS),
    key=("example_id", "method", "label"),
    own_columns=(
        EXAMPLE_ID,
        METHOD,
        Column("label", TEXT, "One of the example's labels; for `top_2` and `top_4`, a guess.", True),
        Column("probability", NUMBER, "As the model stated it. An example's need not sum to 1.", True),
        Column("feedback", TEXT, "The model's first thoughts on this label."),
        Column("reflection", TEXT, "Its check of those thoughts."),
        Column("final_feedback", TEXT, "Its conclusion."),
        Column("argument_for", TEXT, "In a debate, the case for this label."),
        Column("argument_against", TEXT, "The case against it."),
    ),
)

SCORES = Table(
    "scores",
    "One row per answer and confidence method, before calibration.",
    inputs=(EXAMPLES, GENERATIONS, ANSWERS, LABEL_SCORES),
    key=(*ANSWER_KEY, "method"),
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        METHOD,
        Column("score", NUMBER, "Confidence in `prediction`. Higher is surer."),
        Column("reason", TEXT, "Why the score is null."),
        Column("is_probability", FLAG, "Whether the score claims to be a probability.", True),
        Column("prediction", TEXT, "The answer, or the method's own choice where it makes one."),
        Column("prediction_correct", FLAG, "Whether `prediction` is right."),
        Column("answer_score", NUMBER, "The same formula for the experiment's answer. The calibrator reads this."),
        Column("calls", INTEGER, "Calls made here for it, beyond the answer. Other methods may share them.", True),
        Column("prompt_tokens", INTEGER, "The tokens that those calls read.", True),
        Column("completion_tokens", INTEGER, "The tokens that they wrote.", True),
    ),
)

EMBEDDINGS = Table(
    "embeddings",
    "One row per example: its question and context as a vector.",
    inputs=(EXAMPLES,),
    key=("example_id",),
    own_columns=(EXAMPLE_ID, Column("vector", VECTOR, "The file's own, or else the encoder's, of unit length.", True)),
)

ARRIVALS = Table(
    "arrivals",
    "One row per answer that there is or was: when it and its label came, and whether the label is trusted.",
    inputs=(EXAMPLES, GENERATIONS, ANSWERS, SCORES, EMBEDDINGS),
    key=ANSWER_KEY,
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        Column("change", TEXT, "What last happened to it: `new`, `changed` or `removed`.", True),
        Column("night", INTEGER, "When that was. Each run that finds a change is a night: 1, 2, 3 and so on.", True),
        Column("signature", INTEGER, "A hash of the question, the answer and all that was recorded with them.", True),
        Column("first_probability", NUMBER, "The champion's probability that night, if there was a champion."),
        Column("correct", FLAG, "Its label."),
        Column("label_night", INTEGER, "The night on which that label came or went."),
        Column("corrected", FLAG, "Whether it replaced another label of the same answer.", True),
        Column("label_probability", NUMBER, "The champion's probability on that night, before it had seen the label."),
        Column("held_since", INTEGER, "The night since which the label is kept out of fits. Null if it is trusted."),
        Column("reason", TEXT, "Why it is held."),
    ),
)

DRIFT = Table(
    "drift",
    "One row per night and signal: whether the new rows are unlike those before them.",
    inputs=(EXAMPLES, ANSWERS, SCORES, EMBEDDINGS, ARRIVALS),
    key=("night", "signal"),
    own_columns=(
        Column("night", INTEGER, "As in `arrivals`.", True),
        Column("checked_at", TIME, "When.", True),
        Column("signal", TEXT, "`questions`, `score_<method>`, `accuracy`, `calibration` or `labels`.", True),
        Column("statistic", NUMBER, "The size of the drift, where 0 is none. Null while there are too few rows."),
        Column("p_value", NUMBER, "The chance of one as large, had nothing changed."),
        Column("alarm", FLAG, "Whether it is both large and beyond chance.", True),
        Column("n", INTEGER, "The new rows behind it, one to a group.", True),
        Column("detail", TEXT, "The finding in words.", True),
    ),
)

NEIGHBOR_FEATURES = Table(
    "neighbor_features",
    "One row per example: how the model fared on the most similar reference questions.",
    inputs=(EXAMPLES, ANSWERS, EMBEDDINGS, ARRIVALS),
    key=("example_id",),
    own_columns=(
        EXAMPLE_ID,
        Column("is_reference", FLAG, "Whether it is itself in the reference set: a trusted training row.", True),
        Column("neighbor_ids", TEXTS, "The nearest reference examples outside its group, nearest first.", True),
        Column("labels", NUMBERS, "For each, the share of its answers that were right.", True),
        Column("similarities", NUMBERS, "For each, the cosine similarity.", True),
        Column("label_mean", NUMBER, "The mean of `labels`.", True),
        Column("label_std", NUMBER, "Their standard deviation.", True),
        Column("similarity_mean", NUMBER, "The mean of `similarities`.", True),
        Column("similarity_std", NUMBER, "Their standard deviation.", True),
    ),
)

CALIBRATORS = Table(
    "calibrators",
    "One row per fitted version of the calibrator.",
    inputs=(EXAMPLES, GENERATIONS, ANSWERS, SCORES, EMBEDDINGS, ARRIVALS, NEIGHBOR_FEATURES),
    key=("version",),
    own_columns=(
        Column("version", INTEGER, "1, 2, 3 and so on.", True),
        Column("fitted_at", TIME, "When it was fitted.", True),
        Column(
            "status", TEXT, "`champion`, `retired`, `rejected` by the gate, or `held` for a person to accept.", True
        ),
        Column("pinned", FLAG, "Whether `calibrant rollback` chose it, so that no challenger replaces it.", True),
        Column("reason", TEXT, "Why it has that status.", True),
        Column("candidate", TEXT, "The classifiers that it blends, weightiest first.", True),
        Column("weights", pl.Map(TEXT, NUMBER), "What each one's logit is multiplied by.", True),
        Column("cv_losses", pl.Map(TEXT, NUMBER), "Each candidate's out-of-fold log loss.", True),
        Column("cv_metrics", pl.Map(TEXT, NUMBER), "Its own out-of-fold AUROC, ECE and so on, when fitted.", True),
        Column("methods", TEXTS, "The scores that it reads.", True),
        Column("labelled_rows", INTEGER, "Training answers behind it.", True),
        Column("data_fingerprint", TEXT, "A hash of those rows and of the settings.", True),
        Column("path", TEXT, "Its folder, within the warehouse.", True),
        Column("night", INTEGER, "The night that it was fitted on, as in `arrivals`."),
        Column("new_labels", INTEGER, "Its training labels that the champion of the time had not seen."),
        Column("suspect_labels", INTEGER, "Those of them that looked inverted or random."),
        Column("loss_change", NUMBER, "Its log loss less the champion's, at the gate. Below 0 is better."),
        Column("loss_change_low", NUMBER, "The lower end of its paired 95% interval."),
        Column("loss_change_high", NUMBER, "The upper end."),
        Column("stale", TEXT, "Why it no longer fitted the model or prompt, when it was last the champion."),
        Column("settings_fingerprint", TEXT, "A hash of the settings alone."),
        Column("pruned", FLAG, "True once `calibrant prune` has removed its folder."),
    ),
)

# What it takes to apply the champion.
CALIBRATED = (EXAMPLES, GENERATIONS, ANSWERS, SCORES, EMBEDDINGS, CALIBRATORS)

TRAINED_SCORES = Table(
    "trained_scores",
    "One row per answer and trained method, out of fold on training rows. The view `scores` has these too.",
    inputs=CALIBRATED,
    key=SCORES.key,
    own_columns=SCORES.own_columns,
)

CONFIDENCES = Table(
    "confidences",
    "One row per answer: the calibrated probability that it is right.",
    inputs=(*CALIBRATED, ARRIVALS),
    key=ANSWER_KEY,
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        Column("version", INTEGER, "The champion that gave it.", True),
        SPLIT,
        Column("probability", NUMBER, "Out of fold on the rows that were fitted on. Null without an answer."),
        Column("decision", TEXT, "`answer` or `escalate`, by the certified threshold or else the costs.", True),
        Column("first_probability", NUMBER, "The champion's when the answer arrived, or else the first that it got."),
        Column("probability_partly_right", NUMBER, "Where labels have grades, the chance of being partly right."),
        Column("probability_wrong", NUMBER, "Likewise, of being wrong. The three sum to 1."),
        Column("unfamiliar", FLAG, "Whether the question is further from the reference set than 99% of its own are."),
        Column("missing_scores", TEXT, "The scores that the calibrator reads and this answer lacks."),
        Column("published_probability", NUMBER, "The published recipe's probability, for comparison."),
    ),
)

THRESHOLDS = Table(
    "thresholds",
    "One row per version and target error, if a target is set: the least probability that is certified to meet it.",
    inputs=(CALIBRATORS,),
    key=("version", "target_error"),
    own_columns=(
        Column("version", INTEGER, "The calibrator.", True),
        Column("target_error", NUMBER, "The largest share of automatic answers that may be wrong.", True),
        Column("confidence", NUMBER, "How sure the guarantee is, for this target taken alone.", True),
        Column("in_use", FLAG, "Whether it is the target that was set. The others are for comparison.", True),
        Column("threshold", NUMBER, "Answer from this probability. Null if none can be certified."),
        Column("coverage", NUMBER, "The share of the holdout rows that reach it.", True),
        Column("observed_error", NUMBER, "The share of those that are wrong."),
        Column("n", INTEGER, "The holdout rows, one to a group.", True),
        Column("labels_missing", INTEGER, "About how many more labels would certify one, if more would."),
        Column("reason", TEXT, "Why there is no threshold."),
    ),
)

ABLATIONS = Table(
    "ablations",
    "One row per costly call or recorded score: the out-of-fold figures without it, and what leaving it out saves.",
    inputs=(GENERATIONS, CALIBRATORS),
    key=("left_out",),
    own_columns=(
        Column("version", INTEGER, "The champion.", True),
        Column("left_out", TEXT, "A call's purpose or a recorded score; or `(nothing)`, to compare with.", True),
        Column("methods", TEXTS, "The methods that go with it.", True),
        Column("auroc", NUMBER, "AUROC without them."),
        Column("log_loss", NUMBER, "Log loss without them.", True),
        Column("loss_change", NUMBER, "How much higher that is than with them.", True),
        Column("loss_change_low", NUMBER, "The lower end of its paired 95% interval. Above 0, they help.", True),
        Column("loss_change_high", NUMBER, "The upper end.", True),
        Column("calls_saved", NUMBER, "Calls per question. Null where none were made here."),
        Column("tokens_saved", NUMBER, "Tokens read and written per question, likewise."),
    ),
)

VALIDATED = (
    Column("validation_auroc", NUMBER, "Of the stated confidence, on validation rows taken from the training split."),
    Column("validation_ece", NUMBER, "Likewise."),
    Column("validation_brier", NUMBER, "Likewise. The checkpoint with the least is chosen."),
    Column("commonest_share", NUMBER, "The share of those rows on which it states its commonest number."),
)
RUN = Column("run", INTEGER, "The experiment's training runs: 1, 2, 3 and so on.", True)

PPO_RUNS = Table(
    "ppo_runs",
    "One row per finished run of `calibrant train`, with the figures of its chosen checkpoint.",
    inputs=(EXAMPLES, ANSWERS, ARRIVALS),
    key=("run",),
    own_columns=(
        RUN,
        Column("finished_at", TIME, "When it finished.", True),
        Column("in_use", FLAG, "Whether it gives `rewarding_doubt`, as the one that was last asked for does.", True),
        Column("objective", TEXT, "`ppo` or `exact`.", True),
        Column("seed", INTEGER, "Its seed.", True),
        Column("model_name", TEXT, "The base model's name under `models`.", True),
        Column("model", TEXT, "Its Hugging Face name or folder.", True),
        Column("revision", TEXT, "Its revision."),
        Column("settings", TEXT, "All of the job's settings, as JSON.", True),
        Column("adapter_path", TEXT, "The folder of the PEFT adapter, within the warehouse.", True),
        Column("device", TEXT, "What it ran on, such as `cpu` or `cuda:0`.", True),
        Column("training_rows", INTEGER, "The answers that it learnt from.", True),
        Column("validation_rows", INTEGER, "Those that chose the checkpoint.", True),
        Column("steps", INTEGER, "Batches in all.", True),
        Column("best_step", INTEGER, "The step of the chosen checkpoint. 0 is the untrained model.", True),
        *VALIDATED,
    ),
)

PPO_STEPS = Table(
    "ppo_steps",
    "One row per batch of a training run, averaged over its passes. Validation comes twice an epoch.",
    inputs=(PPO_RUNS,),
    key=("run", "step"),
    own_columns=(
        RUN,
        Column("step", INTEGER, "From 1. Step 0 has the untrained model's validation.", True),
        Column("epoch", INTEGER, "From 1."),
        Column("reward", NUMBER, "The policy's expected reward on the batch."),
        Column("kl", NUMBER, "Its KL divergence from the base model, over the actions."),
        Column("entropy", NUMBER, "Its entropy, in nats."),
        Column("malformed_share", NUMBER, "Its chance of stating no number."),
        Column("clip_share", NUMBER, "The share of PPO's ratios that were clipped. Null for the exact objective."),
        Column("value_loss", NUMBER, "The value head's clipped loss, likewise."),
        *VALIDATED,
    ),
)

DOUBT_SCORES = Table(
    "doubt_scores",
    "One row per answer and form of `rewarding_doubt`, once there is an adapter. The view `scores` has these too.",
    inputs=(EXAMPLES, ANSWERS),
    follows=(PPO_RUNS,),
    key=SCORES.key,
    own_columns=SCORES.own_columns,
)

HEDGE = Column("hedge", TEXT, "A word or phrase that says how sure one is.", True)

HEDGE_RATINGS = Table(
    "hedge_ratings",
    "One row per rating of a hedge, by a rater model or by one of your readers.",
    inputs=(),
    shared=True,
    key=("hedge", "rater", "sentence", "sample"),
    own_columns=(
        HEDGE,
        Column("rater", TEXT, "A model, or `your readers`.", True),
        Column("sentence", TEXT, "The text that a model was shown."),
        Column("sample", INTEGER, "Which of the rater's ratings of it.", True),
        Column("rating", NUMBER, "How sure it sounds, from 0 to 1."),
        Column("reason", TEXT, "Why there is no rating."),
        Column("people_mean", NUMBER, "The survey's mean reading, where the hedge was surveyed."),
    ),
)

HEDGE_LEXICON = Table(
    "hedge_lexicon",
    "One row per hedge: how its readers take it, as a Beta distribution.",
    inputs=(HEDGE_RATINGS,),
    shared=True,
    key=("hedge",),
    own_columns=(
        HEDGE,
        Column("alpha", NUMBER, "The Beta's first parameter.", True),
        Column("beta", NUMBER, "Its second.", True),
        Column("mean", NUMBER, "Its mean.", True),
        Column("source", TEXT, "`people`, of the CAPphrase survey or your own; or `model-labelled`.", True),
        Column("ratings", INTEGER, "The ratings that it was fitted to. Null for a shipped estimate."),
        Column("frame", TEXT, "A sentence with the hedge, in which `{claim}` stands for a clause.", True),
    ),
)

BETAS = Table(
    "betas",
    "One row per answer and signal: its confidence as a Beta distribution, before and after Platt scaling.",
    inputs=(EXAMPLES, GENERATIONS, ANSWERS, SCORES, TRAINED_SCORES, DOUBT_SCORES, ARRIVALS, CONFIDENCES),
    key=(*ANSWER_KEY, "signal"),
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        Column("signal", TEXT, "Where the confidence comes from.", True),
        Column("answer", TEXT, "The answer as it then was."),
        Column("alpha", NUMBER, "The Beta's first parameter."),
        Column("beta", NUMBER, "Its second."),
        Column("reason", TEXT, "Why there is none."),
        Column("scaled_alpha", NUMBER, "With the mean calibrated, and the concentration kept."),
        Column("scaled_beta", NUMBER, "Likewise."),
        Column("slope", NUMBER, "The scaled mean's logit is this times the mean, plus `intercept`. Null if unscaled."),
        Column("intercept", NUMBER, "See `slope`."),
        Column("scaled_by", TEXT, "The experiment on whose training rows those were fitted."),
    ),
)

REWRITES = Table(
    "rewrites",
    "One row per answer and strategy: the answer in words as sure as it deserves, and how they read.",
    inputs=(EXAMPLES, ANSWERS, BETAS, HEDGE_LEXICON),
    key=(*ANSWER_KEY, "strategy"),
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        Column("strategy", TEXT, "`ralc`, `template`, `retrieval`, `direct` or `hedged_qa`.", True),
        Column("original", TEXT, "The answer."),
        Column("rewritten", TEXT, "The final text. It gives the same answer."),
        Column("hedges", TEXTS, "Those that were retrieved, the nearest first."),
        Column("path", TEXT, "Who wrote it: `editor`, `retry`, `template`, or for a failed baseline `unchanged`."),
        Column("attempts", INTEGER, "The editor's tries.", True),
        Column("reason", TEXT, "What was wrong with its last one, or why there is no text."),
        Column("signal", TEXT, "Where the target comes from.", True),
        Column("target_alpha", NUMBER, "The Beta that the text should convey."),
        Column("target_beta", NUMBER, "Likewise."),
        Column("reader", TEXT, "What read it back: `raters` or `lexicon`.", True),
        Column("read_alpha", NUMBER, "The Beta of the final text, as read back. Null if no rater gave a number."),
        Column("read_beta", NUMBER, "Likewise."),
    ),
)

METRICS = Table(
    "metrics",
    "One row per method, split, slice and metric, with a 95% interval.",
    inputs=(EXAMPLES, ANSWERS, SCORES, TRAINED_SCORES, DOUBT_SCORES, CONFIDENCES),
    follows=(BETAS, REWRITES),
    key=("method", "split", "slice", "metric"),
    own_columns=(
        Column("version", INTEGER, "The champion at the time, if there was one."),
        Column(
            "method",
            TEXT,
            "A method, `calibrated` or `published`; `beta_<signal>`, `scaled_<signal>` or `text_<strategy>`.",
            True,
        ),
        SPLIT,
        Column("slice", TEXT, "Null for all rows, else such as `category=law`."),
        Column("metric", TEXT, "Such as `auroc`, `auprc`, `ece` or `brier`.", True),
        Column("value", NUMBER, "The figure."),
        Column("low", NUMBER, "The lower end of its interval, by a bootstrap over groups."),
        Column("high", NUMBER, "The upper end."),
        Column("n", INTEGER, "The labelled, scored answers behind it.", True),
        Column("higher_is_better", FLAG, "The metric's direction.", True),
        Column("reason", TEXT, "Why the value is null."),
    ),
)

LINEAGE = Table(
    "lineage",
    "One row per write of a table for an experiment.",
    inputs=(),
    key=("sequence",),
    own_columns=(
        Column("sequence", INTEGER, "The order of the experiment's writes.", True),
        Column("table_name", TEXT, "The table written.", True),
        Column("run_id", TEXT, "The Dagster run that wrote it, or the command by which a person did.", True),
        Column("fingerprint", TEXT, "The SHA-256 of the Parquet file.", True),
        Column("input_fingerprints", pl.Map(TEXT, TEXT), "The fingerprint of each table that it read.", True),
        Column("settings", TEXT, "All else that it rests on, as JSON: files, model, prompts, settings.", True),
        Column("rows", INTEGER, "Rows written.", True),
        Column("written_at", TIME, "When.", True),
        Column("note", TEXT, "What the step had to say, such as why a fit was skipped."),
    ),
)

# In an order in which they can be built.
PIPELINE = (
    EXAMPLES,
    GENERATIONS,
    ANSWERS,
    LABEL_SCORES,
    SCORES,
    EMBEDDINGS,
    ARRIVALS,
    DRIFT,
    NEIGHBOR_FEATURES,
    CALIBRATORS,
    TRAINED_SCORES,
    CONFIDENCES,
    THRESHOLDS,
    ABLATIONS,
    DOUBT_SCORES,
    METRICS,
)
# Built on request.
TRAINING_TABLES = (PPO_RUNS, PPO_STEPS)
HEDGING_TABLES = (HEDGE_RATINGS, HEDGE_LEXICON, BETAS, REWRITES)
TABLES = {table.name: table for table in (*PIPELINE, *TRAINING_TABLES, *HEDGING_TABLES, LINEAGE)}
