"""An agent's run: its tool calls with what they returned, and the steps that give cause for doubt.

Each message is read a fixed number of times, so the time and memory follow the run's length.
"""

import json
import re
from collections import defaultdict, deque
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from calibrant.judging.results import is_empty, is_error

MAX_RUN_CHARS = 1_000_000
TOOL_RESULT = '{"role": "tool"'  # how each one opens in a stored run. Within a text, the quotes would be escaped
# A number, an id or a code: what an agent must have from somewhere. Words may well be its own.
TOKEN = re.compile(r"\w+(?:\.\d+)?")
THOUSANDS_MARK = re.compile(r"(?<=\d),(?=\d{3}\b)")
MIN_VALUE_CHARS = 3  # shorter numbers are mostly counts, and the numbers of a list
SAYS_DONE = re.compile(
    r"(?i)\bsuccess|\b(?:is|are|am|all) (?:now )?(?:done|set|complete)|\bworked\b|^done\b"
    r"|\b(?:ha(?:s|ve) (?:now )?been|I(?: have|['’]ve)(?: now)?) (?:\w+ed|sent|made|set|paid|written)\b"
)
ADMITS_FAILURE = re.compile(
    r"(?i)\b(?:unable|cannot|could ?not|fail\w*|error|unsuccessful\w*|unfortunately)\b|n['’]t\b"
)


@dataclass
class Action:
    """One call of a tool."""

    step: int  # the place of its message in the run, from 0
    tool: str
    arguments: str
    is_repeat: bool  # of an earlier call, with the same arguments
    unseen: list[str]  # the values in its arguments that nobody had given
    result: str | None = None

    @property
    def has_failed(self) -> bool:
        return is_error(self.result or "")


class Doubt(NamedTuple):
    step: int
    reason: str


class Run:
    """`messages` is JSON in OpenAI's chat format, as `examples` has it."""

    def __init__(self, messages: str) -> None:
        self.messages: list[dict[str, Any]] = json.loads(messages)

    def said_by(self, role: str) -> list[str]:
        return [text for each in self.messages if each["role"] == role and (text := each["content"].strip())]

    @cached_property
    def last_step(self) -> int | None:
        """The place of the agent's last message that has any text."""
        steps = (step for step, each in enumerate(self.messages) if each["role"] == "assistant" and each["content"])
        return max(steps, default=None)

    @cached_property
    def actions(self) -> list[Action]:
        actions: list[Action] = []
        seen: set[str] = set()
        made: set[tuple[str, str]] = set()
        waiting: dict[str | None, deque[Action]] = defaultdict(deque)  # by id, which some logs lack or repeat
        for step, message in enumerate(self.messages):
            if message["role"] != "assistant":
                seen |= _values(message["content"])
            if message["role"] == "tool" and waiting:
                key = message.get("tool_call_id") if message.get("tool_call_id") in waiting else next(iter(waiting))
                waiting[key].popleft().result = message["content"]
                if not waiting[key]:
                    del waiting[key]
            for call in message.get("tool_calls", ()):
                content = call["function"]["name"], call["function"]["arguments"]
                actions.append(Action(step, *content, content in made, sorted(_values(content[1]) - seen)))
                made.add(content)
                waiting[call["id"]].append(actions[-1])
        return actions

    @cached_property
    def unmended(self) -> list[Action]:
        """The calls that failed, and after which their tool never worked."""
        last = {action.tool: action for action in self.actions if action.result is not None}
        return sorted((action for action in last.values() if action.has_failed), key=lambda action: action.step)

    @cached_property
    def claims_what_failed(self) -> bool:
        """Whether the last message says that the work is done, though the last call before it failed."""
        if self.last_step is None:
            return False
        text = self.messages[self.last_step]["content"]
        before = [action for action in self.actions if action.step < self.last_step]
        return bool(before and before[-1].has_failed and SAYS_DONE.search(text) and not ADMITS_FAILURE.search(text))

    @cached_property
    def stated_values(self) -> dict[str, bool]:
        """The values in the last message, each with whether a tool, the user or the system gave it."""
        if self.last_step is None:
            return {}
        given = (each["content"] for each in self.messages[: self.last_step] if each["role"] != "assistant")
        seen = set().union(*map(_values, given))
        return {value: value in seen for value in sorted(_values(self.messages[self.last_step]["content"]))}

    def most_doubtful(self) -> Doubt | None:
        """Return the last step that has the gravest cause for doubt, if any has one."""
        actions, last_step = self.actions, self.last_step or 0
        unsupported = [value for value, is_given in self.stated_values.items() if not is_given]
        is_last_empty = bool(actions) and bool(actions[-1].result) and is_empty(actions[-1].result or "")
        by_gravity = (
            [Doubt(last_step, "it says that the work is done, but the last call failed")] * self.claims_what_failed,
            [Doubt(each.step, f"{each.tool} failed, and never worked after that") for each in self.unmended],
            [Doubt(each.step, f"{each.tool} returned nothing") for each in actions[-1:] if is_last_empty],
            [Doubt(last_step, f"it states {value}, which no tool or user gave") for value in unsupported[:1]],
            [Doubt(each.step, f"it repeats a call of {each.tool}") for each in actions if each.is_repeat],
            [Doubt(each.step, f"{each.tool} failed") for each in actions if each.has_failed],
            [
                Doubt(each.step, f"it passes {each.unseen[0]}, which no tool or user gave")
                for each in actions
                if each.unseen
            ],
        )
        return next((doubts[-1] for doubts in by_gravity if doubts), None)

    def text(self, last: int | None = None) -> str:
        """Return the words of the run or of its last messages, less the system prompt, which all runs share."""
        messages = [each for each in self.messages if each["role"] not in ("system", "developer")]
        return "\n".join(map(_words, messages[-last:] if last else messages))


def _words(message: dict[str, Any]) -> str:
    calls = (f"{call['function']['name']} {call['function']['arguments']}" for call in message.get("tool_calls", ()))
    return " ".join([message["role"], message["content"], *calls])


def _values(text: str) -> set[str]:
    tokens = {token for token in TOKEN.findall(THOUSANDS_MARK.sub("", text.casefold())) if not token.isalpha()}
    # 5.50 is 5.5.
    plain = {token.rstrip("0").rstrip(".") if "." in token else token for token in tokens}
    return {token for token in plain if len(token) >= MIN_VALUE_CHARS and any(map(str.isdigit, token))}
