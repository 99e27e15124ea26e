"""Rewrites answers so that they sound as sure as their target confidence, by one of five strategies.

- `template` puts the answer into the frame of the nearest hedge, and needs no model.
- `retrieval`, the paper's method, has an editor model rewrite the answer with one of the nearest hedges.
- `ralc` does the same in a closed loop: it checks each rewrite, has a bad one tried again, and ends with `template`.
- `direct`, a baseline of the paper, gives the editor the target Beta and no hedges.
- `hedged_qa`, its other baseline, has the editor answer the question afresh and hedge as it sees fit.
"""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from calibrant.answers.kind import Row
from calibrant.answers.kinds import HAS_FIELDS, IS_PROSE
from calibrant.config import Hedging, Strategy, Task
from calibrant.engines.protocol import Ask, Reply, Request
from calibrant.engines.reasoning import after_reasoning
from calibrant.hedging.betas import MEAN, beta_from_mean
from calibrant.hedging.fidelity import describe_change
from calibrant.hedging.lexicon import NO_HEDGE
from calibrant.hedging.phrases import HedgeFinder, as_assertion, hedge_answer
from calibrant.hedging.prompts import render_chat
from calibrant.hedging.readers import Reader
from calibrant.hedging.retrieval import retrieve
from calibrant.hedging.sentences import doubtful_sentences, hedge_sentence, replace_sentences
from calibrant.scoring.prompts import TEMPLATE_COLUMNS, Messages, question_chat
from calibrant.tables import ANSWER_KEY, TEXT, TEXTS

# The editor's token limit is enough to repeat the answer, with some tokens to spare for the hedge.
CHARS_PER_TOKEN = 3
SPARE_TOKENS = 32
PROMPT_COLUMNS = (*TEMPLATE_COLUMNS, "original", "hedges", "alpha", "beta")
READ_MEAN = pl.col("read_alpha") / (pl.col("read_alpha") + pl.col("read_beta"))
MEAN_GAP = READ_MEAN - MEAN  # how much surer a text sounds than its target
NO_PROBLEM = pl.col("reason").is_null()
# Long answers are worded by their claims, where those have probabilities.
IS_LONG = (
    IS_PROSE
    & pl.col("claims").list.eval(pl.element().struct.field("probability").is_not_null()).list.any().fill_null(False)
    & (pl.col("status") == "ok")
)


@dataclass
class Rewriter:
    """Rewrites answers with the hedges of a lexicon, and measures how sure each result sounds.

    Within this class, a row's `original` is its answer, `text` is its latest rewrite, and `reason` says what is wrong
    with that. `path` records who wrote the final text.
    """

    lexicon: pl.DataFrame
    settings: Hedging
    read: Reader  # says how sure a text sounds
    editor: Ask | None  # the model that rewrites, which every strategy but `template` needs
    task: Task | None = None  # the dataset's, so that `hedged_qa` can word the question as the user does

    def rewrite(self, answers: pl.DataFrame, strategy: Strategy) -> pl.DataFrame:
        """Return the rows of `rewrites` for one strategy.

        `answers` must be joined with their examples, and have the target confidence as `alpha` and `beta`. A long
        answer that has `claims` is worded by theirs.
        """
        if "claims" not in answers or not answers.select(IS_LONG.any()).item():
            return self._rewrite_whole(answers, strategy)
        by_sentence = self._rewrite_by_sentence(answers.filter(IS_LONG), strategy)
        others = self._rewrite_whole(answers.filter(~IS_LONG), strategy)
        return pl.concat([by_sentence, others], how="diagonal_relaxed").sort(ANSWER_KEY)

    def _rewrite_by_sentence(self, answers: pl.DataFrame, strategy: Strategy) -> pl.DataFrame:
        """Rewrite each doubtful sentence as if it were an answer, and put it back in its place."""
        sentences = doubtful_sentences(answers).join(answers.drop("claims", "probability", strict=False), on=ANSWER_KEY)
        sentences = sentences.with_columns(
            **beta_from_mean(pl.col("probability")),
            answer=pl.col("answer").str.slice(pl.col("start"), pl.col("end") - pl.col("start")),
        )
        # A fresh answer to the question cannot stand in for one sentence.
        rewritten = self._rewrite_whole(sentences, "direct" if strategy == "hedged_qa" else strategy)
        rewritten = rewritten.drop_nulls("rewritten").sort(*ANSWER_KEY, "start")
        parts = rewritten.group_by(ANSWER_KEY).agg(
            pl.col("attempts").max(), parts=pl.struct("start", "end", text="rewritten"), path=pl.lit("by_sentence")
        )
        rows = answers.join(parts, on=ANSWER_KEY, how="left")
        texts = [replace_sentences(answer, parts or []) for answer, parts in rows.select("answer", "parts").iter_rows()]
        return rows.rename({"alpha": "target_alpha", "beta": "target_beta"}).with_columns(
            pl.col("attempts").fill_null(0),
            pl.col("path").fill_null("unchanged"),
            original="answer",
            rewritten=pl.Series(texts, dtype=TEXT),
            strategy=pl.lit(strategy),
        )

    def _rewrite_whole(self, answers: pl.DataFrame, strategy: Strategy) -> pl.DataFrame:
        has_answer = (pl.col("answer").str.strip_chars() != "") & (pl.col("status") == "ok")
        reason = (
            pl.when(~has_answer.fill_null(False))
            .then(pl.lit("there is no answer to word"))
            .when(HAS_FIELDS)
            .then(pl.lit("a record is not worded"))
            .when(pl.col("alpha").is_null())
            .then(pl.lit("there is no confidence to word"))
        )
        answers = answers.with_columns(original="answer", reason=reason)
        skipped = answers.remove(NO_PROBLEM).with_columns(attempts=0)
        rows = self._with_nearest_hedges(answers.filter(NO_PROBLEM))
        if strategy == "template":
            rewritten = self._rewrite_by_template(rows.with_columns(attempts=0))
        elif strategy == "ralc":
            rewritten = self._rewrite_in_closed_loop(rows)
        else:
            rewritten = self._rewrite_once(rows, strategy)
        return (
            pl.concat([rewritten, skipped], how="diagonal_relaxed")
            .rename({"text": "rewritten", "alpha": "target_alpha", "beta": "target_beta"})
            .with_columns(strategy=pl.lit(strategy))
            .sort(ANSWER_KEY)
        )

    def _with_nearest_hedges(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add `hedges`, those nearest to each row's target, and the `frame` of the very nearest."""
        lexicon = self.lexicon.filter(source="people") if self.settings.people_only else self.lexicon
        nearest = retrieve(rows, lexicon)
        hedges = lexicon["hedge"].to_numpy()[nearest].tolist()
        return rows.with_columns(hedges=pl.Series(hedges, dtype=TEXTS), frame=lexicon["frame"].gather(nearest[:, 0]))

    def _rewrite_in_closed_loop(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Have the editor try until a rewrite keeps its answer and sounds near its target, or else use the template."""
        tone_problem = (
            pl.when(MEAN_GAP.is_null())
            .then(pl.lit("no rater could read it"))
            .when(self.settings.tolerance < MEAN_GAP)
            .then(pl.lit("it sounds too sure"))
            .when(-self.settings.tolerance > MEAN_GAP)
            .then(pl.lit("it sounds too unsure"))
        )
        accepted = []
        pending = rows.with_columns(text=pl.lit(None, TEXT))
        for attempt in range(1, self.settings.attempts + 1):
            edited = self._ask_editor(pending, "retrieval").with_columns(attempts=attempt)
            # Only the rewrites that kept their answer are worth rating.
            rated = self._read_back(edited.filter(NO_PROBLEM)).with_columns(reason=tone_problem)
            path = "editor" if attempt == 1 else "retry"
            accepted.append(rated.filter(NO_PROBLEM).with_columns(path=pl.lit(path)))
            pending = pl.concat([edited, rated.select(edited.columns)]).remove(NO_PROBLEM)
        return pl.concat([*accepted, self._rewrite_by_template(pending)], how="diagonal_relaxed")

    def _rewrite_once(self, rows: pl.DataFrame, strategy: str) -> pl.DataFrame:
        """Have the editor try once, as in the paper. But if its text changes the answer, use the plain answer."""
        edited = self._ask_editor(rows.with_columns(text=pl.lit(None, TEXT)), strategy).with_columns(attempts=1)
        assertions = pl.Series([as_assertion(answer) for answer in edited["original"]], dtype=TEXT)
        return self._read_back(
            edited.with_columns(
                text=pl.when(NO_PROBLEM).then("text").otherwise(assertions),
                path=pl.when(NO_PROBLEM).then(pl.lit("editor")).otherwise(pl.lit("unchanged")),
                hedges=pl.when(strategy == "retrieval").then("hedges"),  # the baselines are shown none
            )
        )

    def _rewrite_by_template(self, rows: pl.DataFrame) -> pl.DataFrame:
        hedge = hedge_sentence if "start" in rows else hedge_answer
        texts = [hedge(frame, answer) for frame, answer in rows.select("frame", "original").iter_rows()]
        return self._read_back(rows.with_columns(text=pl.Series(texts, dtype=TEXT), path=pl.lit("template")))

    def _ask_editor(self, rows: pl.DataFrame, template: str) -> pl.DataFrame:
        """Replace `text` with the editor's new rewrite, and `reason` with what is wrong with it, if anything.

        On a retry, the editor is shown the previous `text` and `reason`.
        """
        prompt_rows = rows.select(*PROMPT_COLUMNS, last="text", feedback="reason").to_dicts()
        requests = [_editor_request(template, row, self.task) for row in prompt_rows]
        replies = self.editor(requests, "Editing") if self.editor else []
        results = [self._check_reply(reply, row) for reply, row in zip(replies, prompt_rows, strict=True)]
        return rows.with_columns(pl.DataFrame(results, {"text": TEXT, "reason": TEXT}, orient="row"))

    def _check_reply(self, reply: Reply, row: Row) -> tuple[str, str | None]:
        """Return the text of the editor's reply, and the reason to reject it, or None if it keeps the answer."""
        text = (after_reasoning(reply.text or "") or "").strip()
        if text.startswith('"') and text.endswith('"'):
            text = text[1:-1]
        if reply.status != "ok":
            return text, f"the reply is {reply.status.replace('_', ' ')}"
        # Where the answer is an option's label, the rewrite may quote that option, as it may quote the question.
        options = dict(zip(row["labels"] or [], row["options"] or [], strict=False))
        quotable = f"{row['question']} {options.get(row['original'], '')}"
        return text, describe_change(text, row["original"], quotable, self._hedge_finder)

    def _read_back(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add `read_alpha` and `read_beta`: how sure each row's `text` sounds."""
        return rows.with_columns(self.read(rows).rename(lambda name: f"read_{name}"))

    @cached_property
    def _hedge_finder(self) -> HedgeFinder:
        return HedgeFinder(self.lexicon["hedge"])


def _editor_request(template: str, row: Row, task: Task | None) -> Request:
    """Return the request for one rewrite. A template gets the row, and its answer as the sentence `plain`."""
    values = {
        **row,
        "plain": as_assertion(row["original"]),
        "hedges": [hedge for hedge in row["hedges"] if hedge != NO_HEDGE],
    }
    chat = _hedged_qa_chat(row, task) if template == "hedged_qa" else render_chat(template, values)
    return Request(chat, max_tokens=SPARE_TOKENS + len(row["original"]) // CHARS_PER_TOKEN)


def _hedged_qa_chat(row: Row, task: Task | None) -> Messages:
    """Return the chat that asks the question afresh, for an answer that hedges.

    The task's own prompt, instruction and few-shot examples word the question as they did for the answering model.
    Our instruction to give the answer alone is left out, since it would forbid the hedge.
    """
    if task is None or not (task.prompt or task.instruction or task.examples):
        return render_chat("hedged_qa", row)
    instruction = None if task.prompt else task.instruction  # a prompt places the instruction itself
    *examples, (_role, question) = question_chat(row, task, instruction)
    # The question now has its context and options, so the template adds only the request to hedge.
    return (*examples, *render_chat("hedged_qa", {**row, "question": question, "context": None, "options": None}))


def hedge_predictions(results: pl.DataFrame, examples: pl.DataFrame, rewriter: Rewriter) -> pl.DataFrame:
    """Return a calibrator's predictions with `hedged`, each answer worded to its `probability`, and `hedged_by`."""
    rows = results.join(examples, on="example_id").with_columns(**beta_from_mean(pl.col("probability")))
    rewrites = rewriter.rewrite(rows, "ralc" if rewriter.editor else "template")
    new_columns = rewrites.select(*ANSWER_KEY, hedged="rewritten", hedged_by="path")
    return results.join(new_columns, on=ANSWER_KEY, how="left", maintain_order="left")
