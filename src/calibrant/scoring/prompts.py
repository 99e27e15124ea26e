"""Builds prompts from the Jinja templates beside this file, or from the user's own `task.prompt`.

A row's text is passed to a template as a value. It is never rendered as a template itself.
"""

from functools import lru_cache
from importlib.resources import files
from typing import Any

from jinja2 import DictLoader, StrictUndefined, Template, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from calibrant.answers.kind import Row
from calibrant.config import Task
from calibrant.errors import CalibrantError, first_line

Messages = tuple[tuple[str, str], ...]  # the role and the content of each turn
# The columns that a template can use. The gold answer is left out, so that no prompt can leak it.
TEMPLATE_COLUMNS = ("question", "context", "options", "labels", "task", "kind", "instruction", "category")


@lru_cache
def template_text(name: str) -> str:
    return (files("calibrant.scoring") / "templates" / f"{name}.jinja").read_text(encoding="utf-8")


_environment = ImmutableSandboxedEnvironment(
    loader=DictLoader({"claim": template_text("claim")}),  # the only template that others include
    trim_blocks=True,
    undefined=StrictUndefined,
    finalize=lambda value: "" if value is None else value,
)


def render(name: str, row: Row, **values: Any) -> str:
    """Return one of our templates, filled in with the row's columns and any further values."""
    return _render_source(template_text(name), row, values)


def answer_chat(row: Row, task: Task) -> Messages:
    """Return the chat that asks for the answer. A task with its own prompt gets no instruction from us."""
    instruction = None if task.prompt else render("instruction", row)
    return question_chat(row, task, instruction)


def question_chat(row: Row, task: Task, instruction: str | None) -> Messages:
    """Return the task's few-shot examples and then the question, as a chat.

    The instruction goes into the first user turn, since some models accept no system turn.
    """
    turns: list[tuple[str, str]] = []
    for shot in task.examples:
        turns.append(("user", _join_paragraphs(instruction, shot.question)))
        turns.append(("assistant", shot.answer))
        instruction = None
    return (*turns, ("user", question_text(row, task, instruction)))


def question_text(row: Row, task: Task, instruction: str | None) -> str:
    """Return the task's own prompt, or else the context, the instruction and the question with its options.

    The context comes first, so that questions about one context share a prefix that the engine can cache.
    """
    if not task.prompt:
        tools = row.get("tools") and f"Tools: {row['tools']}"
        return _join_paragraphs(tools, row["context"], instruction, render("question", row))
    try:
        return _render_source(task.prompt, row, {})
    except (TemplateError, TypeError) as error:
        raise CalibrantError(
            f"task.prompt cannot be filled in: {first_line(error)}. It may use {', '.join(TEMPLATE_COLUMNS)}."
        ) from error


def single_turn_chat(row: Row, task: Task, request: str) -> Messages:
    """Return one user turn with the question, followed by a request for something other than a plain answer."""
    question = question_text(row, task, row["instruction"])
    return (("user", _join_paragraphs(question, request)),)


def follow_up_chat(row: Row, task: Task, question: str) -> Messages:
    """Return the chat that asked for the answer, that answer as the model's turn, and a question about it."""
    return (*answer_chat(row, task), ("assistant", row["answer"]), ("user", question))


def _join_paragraphs(*paragraphs: str | None) -> str:
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def _render_source(source: str, row: Row, values: Row) -> str:
    columns = {name: row[name] for name in TEMPLATE_COLUMNS}
    return _compile(source).render(columns, **values).strip()


@lru_cache
def _compile(source: str) -> Template:
    return _environment.from_string(source)
