"""What the gateway does with an escalated answer, by the setting `on_escalate`."""

from typing import NamedTuple

from calibrant.engines.reply_shapes import Json
from calibrant.errors import CalibrantError
from calibrant.serving.gateway.chat import OWN_KEY, Chat, is_call
from calibrant.serving.gateway.gateway import Gateway, Verdict


class Settled(NamedTuple):
    verdict: Verdict
    changed: Json | None = None  # the completion to send, if it is not the model's own


async def settle(gateway: Gateway, chat: Chat, completion: Json) -> Settled:
    """Judge a completion, and act on it. One that could not be scored is sent as it is."""
    verdict, settings = await gateway.judge(chat, completion), gateway.settings
    is_ranked = verdict["percentile"] is not None and not verdict["decision_reason"]
    if settings.on_escalate == "report" or not (verdict["probability"] is not None or is_ranked):
        return Settled(verdict)
    if verdict["decision"] != "escalate":
        return Settled(verdict)
    if settings.on_escalate == "cascade":
        return await _pass_on(gateway, chat, verdict)
    texts = {
        "replace": settings.message,
        "hedge": verdict.get("hedged"),
        "filter": verdict.get("filtered") or settings.message,
    }
    if is_call(completion):  # it is run whole or not at all, and cannot be reworded
        texts |= {"hedge": None, "filter": settings.message}
    if not (text := texts[settings.on_escalate]):
        return Settled(verdict)
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "logprobs": None, "finish_reason": "stop"}
    return Settled(verdict | {"action": settings.on_escalate}, {**completion, "choices": [choice]})


async def _pass_on(gateway: Gateway, chat: Chat, verdict: Verdict) -> Settled:
    """Put the same chat to the cascade's next model. If that fails, the first answer stands."""
    stage = gateway.next_stage
    if not (stage and stage.experiment):
        return Settled(verdict)
    body = {name: value for name, value in chat.body.items() if name not in ("model", "stream", "stream_options")}
    next_chat = stage.chat({**body, OWN_KEY: chat.columns})
    try:
        completion = await stage.upstream.complete(next_chat)
    except CalibrantError:
        warning = f"{stage.experiment.name} gave no answer."
        return Settled(verdict | {"warnings": [*verdict.get("warnings", []), warning]})
    later, changed = await settle(stage, next_chat, completion)
    return Settled(
        {"action": "cascade", "answered_by": stage.experiment.name, **later}, changed or next_chat.as_asked(completion)
    )
