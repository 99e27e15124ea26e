"""A query. Two are the same if their canonical forms are, or what they returned.

`values.sql` is imported late, since its parser takes a while to load.
"""

import math
import re
from statistics import fmean

import polars as pl

from calibrant.answers.kind import UNCLEAR, Agreement, Check, Kind, ParsedReply, Row, read_whole
from calibrant.config import Judge, Task
from calibrant.grounding.words import Words
from calibrant.judging.results import canonical_result, is_empty, is_error
from calibrant.judging.rules import word_f1
from calibrant.judging.wrapping import Span
from calibrant.values.code import MAX_CHARS, SQL, code_form, query_in, unfenced

ANSWERS_LOOKED_AT, MIN_QUERY_SHARE = 200, 0.8


class Sql(Kind):
    instruction = "Reply with one SQL query alone."
    max_tokens = 512
    columns = ("result", "second_results")
    checks = (
        Check("query_parses", "Whether a query is valid SQL in any common dialect.", "answer", is_flaw=True),
        Check("query_brevity", "Minus the log of the number of a query's tokens.", "answer"),
        Check("literals_given", "The share of a query's texts and numbers that its question or context has.", "answer"),
        Check("names_in_schema", "The share of a query's tables and columns that the context has.", "context"),
        Check("query_ran", "Whether a query's result is no error.", "result", is_flaw=True),
        Check("result_filled", "Whether a query's result has any rows.", "result"),
    )

    def implied_task(self, examples: pl.DataFrame) -> Task | None:
        """Golds alone imply nothing, since to change a model's prompt is for the user to decide."""
        answers = examples["recorded_answer"].drop_nulls().head(ANSWERS_LOOKED_AT)
        queries = sum(bool(SQL.match(unfenced(answer)) or "```sql" in answer.lower()) for answer in answers)
        return Task(kind="sql") if queries >= max(MIN_QUERY_SHARE * len(answers), 1) else None

    def read(self, example: Row, reply: str, cut_off: bool, is_recorded: bool) -> ParsedReply:
        whole = read_whole(example, reply, cut_off)
        query = query_in(whole.answers[0]) if whole.answers else ""
        if not query or (whole.status != "ok" and not SQL.match(query)):
            return whole
        if len(query) > MAX_CHARS:
            return whole._replace(status="unreadable", reason=f"the query has over {MAX_CHARS:,} characters")
        start = reply.rindex(query)
        return ParsedReply([query], span=Span(start, start + len(query)))

    def agreement(self, row: Row, settings: Judge) -> Agreement:
        own, other = code_form(row["answer"]), code_form(row["other"])
        overlap = word_f1(" ".join(own), " ".join(other))
        results = row["result"], row["other_result"]
        if own == other or None in results:
            return Agreement(float(own == other), overlap)
        if any(map(is_error, results)):
            return Agreement(0, overlap)
        if all(map(is_empty, results)):  # most wrong queries find nothing
            return Agreement(UNCLEAR, overlap)
        return Agreement(float(canonical_result(results[0]) == canonical_result(results[1])), overlap)

    def check(self, row: Row) -> dict[str, float]:
        from calibrant.values.sql import literals_of, names_found, parse_query

        tree, context, result = parse_query(row["answer"]), row["context"] or "", row["result"] or ""
        asked = f"{row['question']}\n{context}".casefold()
        numbers = Words(row["question"]).numbers
        literals = literals_of(tree) if tree else []
        return {
            "query_parses": tree is not None,
            "query_brevity": -math.log(len(re.findall(r"\w+", row["answer"])) + 1),
            "literals_given": fmean([each in numbers or each.casefold() in asked for each in literals] or [1]),
            "names_in_schema": fmean(names_found(tree, context) or [1]) if tree and context else 0,
            "query_ran": not is_error(result),
            "result_filled": not (is_error(result) or is_empty(result)),
        }


KIND = Sql()
