"""Find where a reply's reasoning ends and its answer begins, from the markers that reasoning models use."""

import re

TAG = r"(?:seed:)?(?:think|thinking|thought|reasoning)"
REASONING_START = re.compile(
    rf"(?im)^[ \t]*(?:<{TAG}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|channel>thought"
    r"|(?:<\|start\|>assistant)?<\|channel\|>analysis)"
)
# gpt-oss names its channels. Once its special tokens are removed, the last marker reads `assistantfinal`.
REASONING_END = (
    rf"</{TAG}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<channel\|>|<\|channel\|>final<\|message\|>|assistantfinal"
)
UP_TO_REASONING_END = re.compile(rf"(?is).*(?:{REASONING_END})")
# Likewise, its first marker then reads `analysis`, with no space before the first sentence.
STRIPPED_CHANNEL = re.compile(r"analysis[A-Z]")
# Typical first words of reasoning that has no marker, in English and Chinese.
THINKING_ALOUD = re.compile(
    r"(?i)\s*(?:(?:okay|ok|alright|hmm+),? (?:so|let|i|the user|we)\b|hmm+\b|let me (?:think|try|see|figure|work)\b"
    r"|let['’]s (?:think|see)\b|(?:first, )?(?:i|we) need to\b|the user (?:is asking|asks|wants)\b|嗯"
    r"|好的?，(?:我|让我|用户))"
)


def reasoning_length(text: str) -> int | None:
    """Return how many characters of marked reasoning come before the answer, or None if the reasoning never ends."""
    # Some chat templates open the block themselves, so only its end is in the reply.
    if reasoning := UP_TO_REASONING_END.match(text):
        starts_again = REASONING_START.search(text[reasoning.end() :])
        return None if starts_again else reasoning.end()
    if REASONING_START.search(text) or STRIPPED_CHANNEL.match(text):
        return None
    return 0


def after_reasoning(text: str) -> str | None:
    """Return the reply without its reasoning, or None if the reasoning never ends."""
    start = reasoning_length(text)
    return None if start is None else text[start:]


def thinks_aloud(text: str) -> bool:
    """Return whether the text starts the way a model's reasoning does. This finds reasoning that has no marker."""
    return bool(THINKING_ALOUD.match(text))
