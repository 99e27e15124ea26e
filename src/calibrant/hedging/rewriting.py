"""Wording answers as surely as they deserve: by an editor in a closed loop, by a template, or by a baseline."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from calibrant.config import Hedging, Strategy
from calibrant.engines.protocol import Ask, Reply, Request
from calibrant.engines.reasoning import after_reasoning
from calibrant.hedging.betas import MEAN, with_mean
from calibrant.hedging.fidelity import change_in
from calibrant.hedging.lexicon import PLAIN
from calibrant.hedging.phrases import Finder, as_assertion, word
from calibrant.hedging.prompts import request
from calibrant.hedging.readers import Reader
from calibrant.hedging.retrieval import retrieve
from calibrant.scoring.prompts import Row
from calibrant.tables import ANSWER_KEY, TEXT, TEXTS

SPARE_TOKENS, CHARS_PER_TOKEN = 32, 3
SHOWN = ("question", "context", "options", "labels", "original", "hedges", "alpha", "beta")  # to a prompt
GAP = pl.col("read_alpha") / (pl.col("read_alpha") + pl.col("read_beta")) - MEAN
REASON = pl.col("reason")
HEDGED = {"hedged": TEXT, "hedged_by": TEXT}  # what a prediction gains


@dataclass
class Rewriter:
    lexicon: pl.DataFrame
    settings: Hedging
    read: Reader
    editor: Ask | None

    def rewrite(self, answers: pl.DataFrame, strategy: Strategy) -> pl.DataFrame:
        """Rows of `rewrites`. `answers` have their examples' columns, and the target as `alpha` and `beta`."""
        has_text = (pl.col("answer").str.strip_chars() != "") & (pl.col("status") == "ok")
        reason = pl.when(~has_text.fill_null(False)).then(pl.lit("there is no answer to word"))
        unsure = pl.when(pl.col("alpha").is_null()).then(pl.lit("there is no confidence to word"))
        answers = answers.with_columns(original="answer", reason=pl.coalesce(reason, unsure))
        rows = self._prepare(answers.filter(REASON.is_null()))
        if strategy == "template":
            done = self._by_template(rows.with_columns(attempts=0))
        else:
            done = self._closed_loop(rows) if strategy == "ralc" else self._once(rows, strategy)
        every = pl.concat([done, answers.drop_nulls("reason").with_columns(attempts=0)], how="diagonal_relaxed")
        names = {"text": "rewritten", "alpha": "target_alpha", "beta": "target_beta"}
        return every.rename(names).with_columns(strategy=pl.lit(strategy)).sort(ANSWER_KEY)

    def _prepare(self, rows: pl.DataFrame) -> pl.DataFrame:
        offered = self.lexicon.filter(source="people") if self.settings.people_only else self.lexicon
        places = retrieve(rows, offered)
        hedges = offered["hedge"].to_numpy()[places].tolist()
        return rows.with_columns(hedges=pl.Series(hedges, dtype=TEXTS), frame=offered["frame"].gather(places[:, 0]))

    def _closed_loop(self, rows: pl.DataFrame) -> pl.DataFrame:
        done, waiting = [], rows.with_columns(text=pl.lit(None, TEXT))
        for attempt in range(1, self.settings.attempts + 1):
            tried = self._edit(waiting, "retrieval").with_columns(attempts=attempt)
            kept = self._read_back(tried.filter(REASON.is_null()))
            kept = kept.with_columns(
                reason=pl.when(GAP.is_null())
                .then(pl.lit("no rater could read it"))
                .when(GAP.abs() > self.settings.tolerance)
                .then(pl.when(GAP > 0).then(pl.lit("it sounds too sure")).otherwise(pl.lit("it sounds too unsure")))
            )
            done.append(kept.filter(REASON.is_null()).with_columns(path=pl.lit("editor" if attempt == 1 else "retry")))
            waiting = pl.concat([tried, kept.select(tried.columns)]).drop_nulls("reason")
        return pl.concat([*done, self._by_template(waiting)], how="diagonal_relaxed")

    def _once(self, rows: pl.DataFrame, strategy: str) -> pl.DataFrame:
        """As published, but that a text which gives another answer is replaced by the plain one."""
        tried = self._edit(rows.with_columns(text=pl.lit(None, TEXT)), strategy).with_columns(attempts=1)
        plain = pl.Series([*map(as_assertion, tried["original"])], dtype=TEXT)
        return self._read_back(
            tried.with_columns(
                text=pl.when(REASON.is_null()).then("text").otherwise(plain),
                path=pl.when(REASON.is_null()).then(pl.lit("editor")).otherwise(pl.lit("unchanged")),
                hedges=pl.when(strategy == "retrieval").then("hedges"),
            )
        )

    def _by_template(self, rows: pl.DataFrame) -> pl.DataFrame:
        texts = [word(*row) for row in rows.select("frame", "original").iter_rows()]
        return self._read_back(rows.with_columns(text=pl.Series(texts, dtype=TEXT), path=pl.lit("template")))

    def _edit(self, rows: pl.DataFrame, prompt: str) -> pl.DataFrame:
        """The editor's `text`, and in `reason` what is wrong with it. It is shown the last of each."""
        given = rows.select(*SHOWN, last="text", feedback="reason").to_dicts()
        replies = self.editor([_request(prompt, row) for row in given], "Editing") if self.editor else []
        outcomes = pl.DataFrame([*map(self._judge, replies, given)], {"text": TEXT, "reason": TEXT}, orient="row")
        return rows.with_columns(outcomes)

    def _judge(self, reply: Reply, row: Row) -> tuple[str, str | None]:
        text = (after_reasoning(reply.text or "") or "").strip()
        text = text[1:-1] if text.startswith('"') and text.endswith('"') else text
        if reply.status != "ok":
            return text, f"the reply is {reply.status.replace('_', ' ')}"
        option = dict(zip(row["labels"] or [], row["options"] or [], strict=False)).get(row["original"], "")
        return text, change_in(text, row["original"], f"{row['question']} {option}", self._finder)

    def _read_back(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(self.read(rows).rename(lambda name: f"read_{name}"))

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self.lexicon["hedge"])


def _request(prompt: str, row: Row) -> Request:
    values = {
        **row,
        "plain": as_assertion(row["original"]),
        "hedges": [hedge for hedge in row["hedges"] if hedge != PLAIN],
    }
    return request(prompt, values, max_tokens=SPARE_TOKENS + len(row["original"]) // CHARS_PER_TOKEN)


def hedge_predictions(results: pl.DataFrame, examples: pl.DataFrame, rewriter: Rewriter) -> pl.DataFrame:
    """New answers with their probabilities, and now their wording too."""
    rows = results.join(examples, on="example_id").with_columns(**with_mean(pl.col("probability")))
    worded = rewriter.rewrite(rows, "ralc" if rewriter.editor else "template")
    added = worded.select(*ANSWER_KEY, hedged="rewritten", hedged_by="path")
    return results.join(added, on=ANSWER_KEY, how="left", maintain_order="left")
