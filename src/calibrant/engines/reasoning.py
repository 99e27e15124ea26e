"""Where a reply's reasoning ends, in the markings that reasoning models use."""

import re

TAG = r"(?:seed:)?(?:think|thinking|thought|reasoning)"
OPENING = re.compile(
    rf"(?im)^[ \t]*(?:<{TAG}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|(?:<\|start\|>assistant)?<\|channel\|>analysis)"
)
# gpt-oss names its channels. Once its special tokens are removed, the last marking reads `assistantfinal`.
CLOSING = re.compile(
    rf"(?is).*(?:</{TAG}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>|assistantfinal)"
)
STRIPPED_CHANNEL = re.compile(r"analysis[A-Z]")
THINKING_ALOUD = re.compile(
    r"(?i)\s*(?:(?:okay|ok|alright|hmm+),? (?:so|let|i|the user|we)\b|hmm+\b|let me (?:think|try|see|figure|work)\b"
    r"|let['’]s (?:think|see)\b|(?:first, )?(?:i|we) need to\b|the user (?:is asking|asks|wants)\b|嗯"
    r"|好的?，(?:我|让我|用户))"
)


def reasoning_length(text: str) -> int | None:
    """How many characters of marked reasoning come before the answer. None if the reasoning never ends."""
    # Some chat templates open the block themselves, so only its end is in the reply.
    if closing := CLOSING.match(text):
        return None if OPENING.search(text[closing.end() :]) else closing.end()
    return None if OPENING.search(text) or STRIPPED_CHANNEL.match(text) else 0


def after_reasoning(text: str) -> str | None:
    """The reply without its reasoning. None if the reasoning never ends."""
    start = reasoning_length(text)
    return None if start is None else text[start:]


def thinks_aloud(text: str) -> bool:
    """Whether the text opens as a reasoning model's thoughts do. Such a reply may have no tag at all."""
    return bool(THINKING_ALOUD.match(text))
