"""An app's request for a chat completion: what the model is sent, what the app is shown, and the row that is scored."""

import json
from collections.abc import Set
from copy import deepcopy
from typing import Any

from calibrant.config import Model
from calibrant.datasets.layout import LABEL_FIELDS
from calibrant.datasets.messages import calls_tool, question_and_context, role_of, text_of
from calibrant.datasets.system_prompts import describe_system
from calibrant.engines.completions import compact
from calibrant.engines.reply_shapes import Json
from calibrant.errors import CalibrantError

OWN_KEY = "calibrant"  # of a reply, the verdict. Of a request, further columns of its row
SYSTEM_ROLES = ("system", "developer")
NO_TEXT = "(no text)"  # the question of a turn that has only an image or audio

Row = dict[str, Any]


class Chat:
    def __init__(self, body: Any, model: Model, own_names: Set[str] = frozenset()) -> None:
        """A request that names no model, or one of our `own_names` for it, is for `model`."""
        if not (isinstance(body, dict) and isinstance(body.get("messages"), list)):
            raise CalibrantError('Send a chat, such as {"messages": [{"role": "user", "content": "Hello"}]}.')
        self.columns = body.get(OWN_KEY) or {}
        if not isinstance(self.columns, dict):
            raise CalibrantError(f'{OWN_KEY} must be an object of further columns, such as {{"category": "billing"}}.')
        self.body: Json = {name: value for name, value in body.items() if name != OWN_KEY}
        if not body.get("model") or str(body["model"]) in own_names:
            self.body["model"] = model.model
        self._model = model

    @property
    def model_name(self) -> str:
        return str(self.body["model"])

    def upstream_body(self, omitted: Set[str]) -> Json:
        """Return the app's request, asking for log-probabilities too unless the service has refused those."""
        body = dict(self.body)
        if self._model.logprobs and "logprobs" not in omitted:
            body["logprobs"] = True
            own = body.get("top_logprobs") or 0
            if isinstance(own, int) and own < self._model.top_logprobs and "top_logprobs" not in omitted:
                body["top_logprobs"] = self._model.top_logprobs
        return body

    def as_asked(self, reply: Json) -> Json:
        """Return a completion or a chunk with only those log-probabilities that the app asked for."""
        choices = reply.get("choices")
        if not (isinstance(choices, list) and any(isinstance(each, dict) and each.get("logprobs") for each in choices)):
            return reply
        if not self.body.get("logprobs"):
            return {**reply, "choices": [{**choice, "logprobs": None} for choice in choices]}
        return {**reply, "choices": _with_alternatives(choices, self.body.get("top_logprobs") or 0)}

    def row(self, completion: Json) -> Row:
        """Return the row that is scored and logged. It has the chat's text, and never its images or audio."""
        messages = self.body["messages"]
        asked = question_and_context(messages)
        prompt = "\n".join(text_of(message) for message in messages if role_of(message) in SYSTEM_ROLES)
        # Further choices were not drawn as samples are, and more alternatives would change a token's entropy.
        first = _with_alternatives(completion["choices"][:1], self._model.top_logprobs)
        # A reply in text is no worse for the tools that it did without, so only a call has them.
        tools = self.body.get("tools") or self.body.get("functions") or []
        return {
            **({"tools": json.dumps(tools, ensure_ascii=False)} if is_call(completion) else {}),
            "system": describe_system(self.model_name, prompt),
            "context": asked["context"],
            **{name: value for name, value in self.columns.items() if name not in LABEL_FIELDS},
            "question": (asked["question"] or "").strip() or NO_TEXT,
            "completion": json.loads(compact({**completion, "choices": first})),
        }


def is_call(completion: Json) -> bool:
    """Whether the first choice calls a tool."""
    return calls_tool(completion["choices"][0].get("message") or {})


def _with_alternatives(choices: list[Json], most: int) -> list[Json]:
    choices = deepcopy(choices)
    for choice in choices:
        for token in (choice.get("logprobs") or {}).get("content") or []:
            if token.get("top_logprobs"):
                token["top_logprobs"] = token["top_logprobs"][:most]
    return choices
