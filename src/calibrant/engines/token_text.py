"""Tokens as text, and which of them spell a part of a reply.

A token is a run of bytes, and may hold half a character. Servers write such a token in several ways, or leave it empty.
"""

import codecs
import re
from collections.abc import Sequence
from itertools import accumulate

from rapidfuzz.distance import Indel

LOST = "\ufffd"
ESCAPED_BYTE = re.compile(rb"\\x([0-9a-fA-F]{2})|^<0x([0-9A-F]{2})>$")
FRAGMENT = re.compile(rf"{LOST}|\\x[89a-fA-F][0-9a-fA-F]|^<0x[0-9A-F]{{2}}>$")
SPECIAL = re.compile(r"<\|.+\|>|<｜.+｜>|</s>|<end_of_turn>|<eos>")
# How byte-level and SentencePiece vocabularies write white space.
WHITE_SPACE = str.maketrans({"Ġ": " ", "▁": " ", "Ċ": "\n", "ĉ": "\t"})
LONGEST_ALIGNED = 20_000  # characters, at the end of a reply whose tokens differ from its text


def respell(tokens: Sequence[str], given: Sequence[bytes | None] = ()) -> list[str]:
    """The tokens as text that joins up. A character stands at the token that completes it, and those before are empty.

    `given` has each token's bytes, where the server reports them.
    """
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    return [
        decoder.decode(raw or _bytes_of(token))
        for token, raw in zip(tokens, given or [None] * len(tokens), strict=True)
    ]


def is_fragment(token: str) -> bool:
    """Whether the token is a part of a character."""
    return not token or bool(FRAGMENT.search(token))


def tokens_of(span: tuple[int, int], text: str, tokens: Sequence[str]) -> list[int]:
    """The places of the tokens that spell a span of the text. There are none if that cannot be told."""
    pieces, (start, end) = list(tokens), span
    if (joined := "".join(pieces)) != text:
        pieces = [
            "\0" * len(each) if SPECIAL.fullmatch(each) and each not in text else each for each in respell(tokens)
        ]
        joined = "".join(pieces).translate(WHITE_SPACE)
        start, end = _aligned(start, end, text, joined)
    ends = accumulate(map(len, pieces))
    # An empty token is the start of the character that follows it.
    return [
        at
        for at, (piece, piece_end) in enumerate(zip(pieces, ends, strict=True))
        if piece_end - len(piece) < end and (piece_end > start if piece else piece_end >= start) and "\0" not in piece
    ]


def _bytes_of(token: str) -> bytes:
    written = token.encode(errors="replace")
    if not FRAGMENT.search(token):
        return written
    return ESCAPED_BYTE.sub(
        lambda found: bytes.fromhex((found[1] or found[2]).decode()), written.removeprefix(b"bytes:")
    )


def _aligned(start: int, end: int, text: str, joined: str) -> tuple[int, int]:
    """The span of `joined` that stands for a span of `text`. It is empty if they do not agree there."""
    wanted = text[start:end]
    # Where the tokens include reasoning that the text does not, the text is their end.
    if (offset := joined.rfind(text.strip())) >= 0:
        offset -= len(text) - len(text.lstrip())
        return start + offset, end + offset
    if max(len(text), len(joined)) > LONGEST_ALIGNED:
        return 0, 0
    # From the end, so that where the answer stands twice, it is matched with its last mention.
    pairs = [
        (len(text) - 1 - block.a - step, len(joined) - 1 - block.b - step)
        for block in Indel.editops(text[::-1], joined[::-1]).as_matching_blocks()
        for step in range(block.size)
    ]
    first = max((theirs + 1 for ours, theirs in pairs if ours < start), default=0)
    last = min((theirs for ours, theirs in pairs if ours >= end), default=len(joined))
    found = joined[first:last]
    first, last = first + len(found) - len(found.lstrip(" \n\0")), last - len(found) + len(found.rstrip(" \n\0"))
    # A lost character at the edge may belong to the text outside the span.
    matched = {ours for ours, _ in pairs}
    has_edges = all(at in matched or not text[at : at + 1].strip() for at in (start - 1, end) if at >= 0)
    if (
        _legible(found) == _legible(wanted)
        and (has_edges or LOST not in found)
        and (wanted.isascii() or _whole(found, wanted))
    ):
        return first, last
    return 0, 0


def _legible(text: str) -> str:
    """What every way of writing tokens keeps."""
    return re.sub(r"[^!-~]", "", text)


def _whole(found: str, wanted: str) -> bool:
    """Whether the found text has no other letters than the wanted ones, and all of those unless some are lost."""
    letters = set(found) - set(f"{LOST} \n\0")
    return letters <= set(wanted) and (LOST in found or letters == set(wanted) - set(" \n"))
