"""The tables from a dataset's files to its judged answers and their raw confidence scores."""

import polars as pl

from calibrant.tables.table import (
    ALTERNATIVE,
    ANSWER_INDEX,
    ANSWER_KEY,
    EXAMPLE_ID,
    FLAG,
    INTEGER,
    METHOD,
    NUMBER,
    NUMBERS,
    SPLIT,
    TEXT,
    TEXTS,
    TIME,
    VECTOR,
    Column,
    Table,
)

# Not a map, since Polars 2.2 panics on one within a list, once a table in parts has been sorted or joined.
GIVEN_SCORES = pl.List(pl.Struct({"key": TEXT, "value": NUMBER}))
GIVEN_CLAIMS = pl.List(pl.Struct({"text": TEXT, "scores": GIVEN_SCORES}))
GIVEN_OPINIONS = pl.List(pl.Struct({"opinion": TEXT, "answer": TEXT, "scores": GIVEN_SCORES}))
CLAIM_LABELS = pl.List(pl.Struct({"field": TEXT, "text": TEXT, "correct": FLAG}))
SPANS = pl.List(pl.Struct({"start": INTEGER, "end": INTEGER, "text": TEXT}))

EXAMPLES = Table(
    "examples",
    "One row per question under one task, with whatever its file recorded about it.",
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
        Column("system", TEXT, "The model and prompt version that wrote a recorded answer, if `columns` names one."),
        Column("file", TEXT, "The file that the row came from."),
        Column("label_file", TEXT, "The file that the label came from: a label file, or else the row's own file."),
        Column("log_deleted", FLAG, "True for a labelled row that has outlived its file."),
        Column("recorded_answer", TEXT, "The file's `answer`. Null where a model answers here."),
        Column("recorded_correct", FLAG, "The file's `correct`."),
        Column("recorded_grade", TEXT, "The file's `grade`: `right`, `partly` or `wrong`."),
        Column("answer_hash", TEXT, "A hash of the model's answer that was reviewed. The label applies to no other."),
        Column("recorded_reply", TEXT, "The file's `reply`."),
        Column("recorded_samples", TEXTS, "The file's `samples`."),
        Column(
            "recorded_scores",
            pl.Map(TEXT, NUMBER),
            "The file's scores by method, turned so that higher means more confident.",
        ),
        Column("recorded_completion", TEXT, "The file's `completion`, or a batch's result, as JSON."),
        Column("recorded_probabilities", pl.Map(TEXT, NUMBER), "The file's probability for each label."),
        Column("recorded_embedding", VECTOR, "The file's `embedding`."),
        Column("recorded_claims", GIVEN_CLAIMS, "The file's `claims`: the text and the scores of each."),
        Column("claim_labels", CLAIM_LABELS, "The labels of its claims, from that column or from a file of labels."),
        Column("recorded_spans", SPANS, "The file's `spans`: the wrong parts of `recorded_answer`."),
        Column("recorded_opinions", GIVEN_OPINIONS, "The file's `opinion_<name>` columns, each with its scores."),
        Column("cost", NUMBER, "The file's `cost`: what the recorded answer cost."),
        Column("messages", TEXT, "An agent's run, as JSON in OpenAI's chat format."),
        Column("tools", TEXT, "For a tool call, the tools that were offered, as JSON."),
        Column("result", TEXT, "For a query, what running it gave."),
        Column("second_results", pl.Map(TEXT, TEXT), "The same for each second opinion, by its name."),
        Column("answer_swapped", TEXT, "A pairwise judge's verdict with the two responses in the other order."),
    ),
    in_parts=True,
)

REJECTED_ROWS = Table(
    "rejected_rows",
    "One row per row or file that is set aside. Once it is mended, the next run takes it in.",
    key=("file", "row"),
    own_columns=(
        Column("file", TEXT, "A file of data or of labels.", True),
        Column("row", INTEGER, "The row's number in that file. Null if the whole file is set aside."),
        Column("reason", TEXT, "What is wrong, and how to mend it.", True),
        Column("found_at", TIME, "When a run first set it aside.", True),
    ),
)

LATE_LABELS = Table(
    "late_labels",
    "One row per row of the files that the setting `labels` names, with what became of it.",
    key=("file", "row"),
    own_columns=(
        Column("file", TEXT, "The file of labels.", True),
        Column("row", INTEGER, "The row's number in that file.", True),
        Column("id", TEXT, "The id, as that file has it.", True),
        Column("log", TEXT, "The log that the file says the id is from, for `ids: per_file`."),
        Column("example_id", TEXT, "The row that it labels. Null while there is none."),
        Column(
            "status",
            TEXT,
            "`used`; `overruled` by another label; `disputed` in a tie; `waiting` for its row; `outlived`, if its row "
            "is gone; or `empty`.",
            True,
        ),
        Column("reviewer", TEXT, "The file's `reviewer`."),
        Column("correct", FLAG, "The file's `correct`."),
        Column("grade", TEXT, "The file's `grade`."),
        Column("gold", TEXTS, "The file's `gold`."),
        Column("weight", NUMBER, "The file's `weight`."),
        Column("audited", FLAG, "The file's `audited`."),
        Column("answer_hash", TEXT, "A hash of the answer that it is about, if a model gave that here."),
        Column("question_hash", TEXT, "A hash of the question that it first landed on. It lands on no other."),
        Column("claims", CLAIM_LABELS, "The file's labels of this answer's claims."),
        Column("spans", SPANS, "The file's `spans`."),
    ),
)

GENERATIONS = Table(
    "generations",
    "One row per model call, failed ones included.",
    key=(*ANSWER_KEY, "purpose", "sample"),
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        Column("purpose", TEXT, "What the call was for: `answer`, `sample`, or a method's name.", True),
        Column("sample", INTEGER, "The sample's number, from 0, where one prompt is asked several times.", True),
        Column("prompt", TEXT, "The messages sent, as JSON. Null for a completion that a file recorded."),
        Column("temperature", NUMBER, "The sampling temperature."),
        Column("max_tokens", INTEGER, "The limit on the reply, besides the model's `thinking_tokens`."),
        Column("text", TEXT, "The reply, untouched."),
        Column("tokens", TEXTS, "The reply's tokens, where log-probabilities were asked for."),
        Column("logprobs", NUMBERS, "The natural log of each token's probability, where the server gave one."),
        Column("alternatives", pl.List(pl.List(ALTERNATIVE)), "For each token, the likeliest alternatives to it."),
        Column("hidden", VECTOR, "For `probe`: a late layer's state at the answer's last token."),
        Column(
            "prompt_tokens",
            INTEGER,
            "Tokens in the prompt. If one request drew several samples, the first has them all.",
        ),
        Column("completion_tokens", INTEGER, "Tokens in the reply, counted in the same way."),
        Column("status", TEXT, "`ok`, `truncated`, `refused`, `tool_call`, `too_long` or `failed`.", True),
        Column("reason", TEXT, "Why the status is not `ok`."),
        Column("reasoning", TEXT, "What the model thought first, where the server gives that apart from `text`."),
        Column("dropped", TEXTS, "Parameters that the server refuses, and that the call went without."),
        Column("extra_tokens", INTEGER, "Tokens added to the limit, since the model had run out while reasoning."),
    ),
    in_parts=True,
)

ANSWERS = Table(
    "answers",
    "One row per answer, with whether it is right.",
    key=ANSWER_KEY,
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        Column("answer", TEXT, "The final answer, without reasoning. Null if the reply is blank, cut off or missing."),
        Column("correct", FLAG, "Whether it is right. Null while unlabelled or unjudged."),
        Column("judge", TEXT, "What decided `correct`: a judge's name, or `user` for the file's own label."),
        Column(
            "status", TEXT, "`ok`, `unreadable`, `refused`, `truncated`, or the status of a call that failed.", True
        ),
        Column("reason", TEXT, "Why there is no answer or no verdict."),
        Column("signature", INTEGER, "A hash of the question, the answer and its scores, but not of its label."),
        Column("predicted_label", TEXT, "For a classification, the one of the labels that the answer names."),
        Column(
            "doubtful_step", INTEGER, "For an agent's run, the place in `messages` of its most doubtful step, from 0."
        ),
        Column("step_doubt", TEXT, "Why that step is doubtful."),
    ),
    in_parts=True,
)

LABEL_SCORES = Table(
    "label_scores",
    "One row per example, method and label: what the model said of each possible answer.",
    key=("example_id", "method", "label"),
    own_columns=(
        EXAMPLE_ID,
        METHOD,
        Column("label", TEXT, "One of the example's labels; for `top_2` and `top_4`, a guess.", True),
        Column("probability", NUMBER, "As the model stated it. They need not sum to 1 over the labels.", True),
        Column("feedback", TEXT, "The model's first thoughts on this label."),
        Column("reflection", TEXT, "The model's check of its first thoughts."),
        Column("final_feedback", TEXT, "The model's conclusion on this label."),
        Column("argument_for", TEXT, "In a debate, the case for this label."),
        Column("argument_against", TEXT, "In a debate, the case against this label."),
    ),
    in_parts=True,
)

SCORES = Table(
    "scores",
    "One row per answer and confidence method, before calibration.",
    key=(*ANSWER_KEY, "method"),
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        METHOD,
        Column("score", NUMBER, "The method's confidence in `prediction`. Higher means more confident."),
        Column("reason", TEXT, "Why the score is null."),
        Column("is_probability", FLAG, "Whether the score claims to be a probability.", True),
        Column("prediction", TEXT, "The answer, or the method's own choice where it makes one."),
        Column("prediction_correct", FLAG, "Whether `prediction` is right."),
        Column("answer_score", NUMBER, "The method's confidence in the row's answer. The calibrator reads this."),
        Column("calls", INTEGER, "Model calls for this score, besides the answer's. Methods may share a call.", True),
        Column("prompt_tokens", INTEGER, "Prompt tokens of those calls.", True),
        Column("completion_tokens", INTEGER, "Reply tokens of those calls.", True),
    ),
    in_parts=True,
)
