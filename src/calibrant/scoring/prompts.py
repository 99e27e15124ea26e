"""Prompts, from the templates beside this file or the user's own. A row's text is only ever a value."""

from collections.abc import Mapping
from functools import lru_cache
from importlib.resources import files
from typing import Any

from jinja2 import DictLoader, StrictUndefined, Template, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from calibrant.config import Task
from calibrant.errors import CalibrantError, first_line

Row = Mapping[str, Any]
Messages = tuple[tuple[str, str], ...]
# What a template may show. The right answer is not among them.
VISIBLE = ("question", "context", "options", "labels", "task", "kind", "instruction", "category")


@lru_cache
def template_text(name: str) -> str:
    return (files("calibrant.scoring") / "templates" / f"{name}.jinja").read_text(encoding="utf-8")


_environment = ImmutableSandboxedEnvironment(
    loader=DictLoader({"claim": template_text("claim")}),
    trim_blocks=True,
    undefined=StrictUndefined,
    finalize=lambda value: "" if value is None else value,
)


def render(name: str, row: Row, **values: Any) -> str:
    return _fill(template_text(name), row, values)


def answer_chat(row: Row, task: Task) -> Messages:
    """The chat that asks for an answer. Some models take no system turn, so there is none."""
    instruction = "" if task.prompt else render("instruction", row)
    turns: list[tuple[str, str]] = []
    for shot in task.examples:
        turns += [("user", _paragraphs(instruction, shot.question)), ("assistant", shot.answer)]
        instruction = ""
    return (*turns, ("user", pose(row, task, instruction)))


def pose(row: Row, task: Task, instruction: str | None) -> str:
    """The question in full. The context comes first, so that questions about it share a prefix."""
    if not task.prompt:
        return _paragraphs(row["context"], instruction, render("question", row))
    try:
        return _fill(task.prompt, row, {})
    except (TemplateError, TypeError) as error:
        raise CalibrantError(
            f"task.prompt cannot be filled in: {first_line(error)}. It may use {', '.join(VISIBLE)}."
        ) from error


def one_turn(row: Row, task: Task, request: str) -> Messages:
    """The question, and a request that takes the place of a plain answer."""
    return (("user", _paragraphs(pose(row, task, row["instruction"]), request)),)


def follow_up(row: Row, task: Task, question: str) -> Messages:
    """The chat, the row's answer as the model's turn, and a question about it."""
    return (*answer_chat(row, task), ("assistant", row["answer"]), ("user", question))


def _paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def _fill(source: str, row: Row, values: Row) -> str:
    return _compiled(source).render({name: row[name] for name in VISIBLE}, **values).strip()


@lru_cache
def _compiled(source: str) -> Template:
    return _environment.from_string(source)
