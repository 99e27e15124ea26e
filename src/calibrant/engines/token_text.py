"""Decode tokens to text, and find the tokens that make up a span of a reply.

A token is a run of bytes, so it may hold only part of a character. Servers write such a fragment as an escaped byte,
as the replacement character, or as an empty string.
"""

import codecs
import re
from collections.abc import Sequence
from itertools import accumulate

from rapidfuzz.distance import Indel

from calibrant.engines.protocol import REPLACEMENT_CHAR

MASK = "\0"  # stands in for each character of a special token that is not in the text
ESCAPED_BYTE = re.compile(rb"\\x([0-9a-fA-F]{2})|^<0x([0-9A-F]{2})>$")
FRAGMENT = re.compile(rf"{REPLACEMENT_CHAR}|\\x[89a-fA-F][0-9a-fA-F]|^<0x[0-9A-F]{{2}}>$")
SPECIAL_TOKEN = re.compile(r"<\|.+\|>|<｜.+｜>|</s>|<end_of_turn>|<eos>")
# How byte-level and SentencePiece vocabularies write white space.
WHITE_SPACE = str.maketrans({"Ġ": " ", "▁": " ", "Ċ": "\n", "ĉ": "\t"})
MAX_ALIGNED_CHARS = 20_000  # a longer reply is not aligned character by character, which takes quadratic time
NO_SPAN = (0, 0)


def decode_tokens(tokens: Sequence[str], token_bytes: Sequence[bytes | None] = ()) -> list[str]:
    """Return the text of each token, such that the texts join up to the reply.

    A character that spans several tokens is given to the last of them, and the others become empty. `token_bytes` has
    each token's bytes, if the server reports them.
    """
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    token_bytes = token_bytes or [None] * len(tokens)
    return [decoder.decode(raw or _to_bytes(token)) for token, raw in zip(tokens, token_bytes, strict=True)]


def is_fragment(token: str) -> bool:
    """Return whether the token holds only part of a character."""
    return not token or bool(FRAGMENT.search(token))


def token_indices_of_span(span: tuple[int, int], text: str, tokens: Sequence[str]) -> list[int]:
    """Return the indices of the tokens that make up `text[start:end]`, or no indices if they cannot be identified."""
    start, end = span
    pieces = list(tokens)
    if "".join(pieces) != text:
        pieces = [_mask_if_special(piece, text) for piece in decode_tokens(tokens)]
        start, end = _align_span(start, end, text, "".join(pieces).translate(WHITE_SPACE))
    indices = []
    for index, piece_end in enumerate(accumulate(map(len, pieces))):
        piece = pieces[index]
        piece_start = piece_end - len(piece)
        # An empty token is the start of the character that follows it.
        reaches_span = piece_end > start if piece else piece_end >= start
        if reaches_span and piece_start < end and MASK not in piece:
            indices.append(index)
    return indices


def _mask_if_special(token: str, text: str) -> str:
    if SPECIAL_TOKEN.fullmatch(token) and token not in text:
        return MASK * len(token)
    return token


def _to_bytes(token: str) -> bytes:
    """Return the token's UTF-8 bytes, turning escapes such as `<0xE4>` back into the bytes that they stand for."""
    encoded = token.encode(errors="replace")
    if not FRAGMENT.search(token):
        return encoded
    escaped = encoded.removeprefix(b"bytes:")
    return ESCAPED_BYTE.sub(lambda match: bytes.fromhex((match[1] or match[2]).decode()), escaped)


def _align_span(start: int, end: int, text: str, token_text: str) -> tuple[int, int]:
    """Return the span of `token_text`, the joined tokens, that corresponds to `text[start:end]`.

    The span is empty if the two strings disagree there.
    """
    # The tokens may include reasoning that the text does not. The text is then found at their end.
    offset = token_text.rfind(text.strip())
    if offset >= 0:
        offset -= len(text) - len(text.lstrip())
        return start + offset, end + offset
    if max(len(text), len(token_text)) > MAX_ALIGNED_CHARS:
        return NO_SPAN

    # The candidate is all that lies between the last match before the span and the first match after it.
    matches = _match_characters(text, token_text)
    candidate_start = max((matches[index] + 1 for index in matches if index < start), default=0)
    candidate_end = min((matches[index] for index in matches if index >= end), default=len(token_text))
    candidate = token_text[candidate_start:candidate_end]
    expected = text[start:end]
    if _printable_ascii(candidate) != _printable_ascii(expected):
        return NO_SPAN
    if not expected.isascii() and not _has_same_characters(candidate, expected):
        return NO_SPAN
    # If a character next to the span is unmatched, a replacement character in the candidate may stand for that one.
    adjacent = [index for index in (start - 1, end) if index >= 0 and text[index : index + 1].strip()]
    if REPLACEMENT_CHAR in candidate and any(index not in matches for index in adjacent):
        return NO_SPAN

    leading_blanks = len(candidate) - len(candidate.lstrip(f" \n{MASK}"))
    trailing_blanks = len(candidate) - len(candidate.rstrip(f" \n{MASK}"))
    return candidate_start + leading_blanks, candidate_end - trailing_blanks


def _match_characters(text: str, token_text: str) -> dict[int, int]:
    """Map indices in `text` to indices in `token_text`, along their longest common subsequence.

    The strings are compared from the end, so that an answer that appears twice is matched with its last mention.
    """
    blocks = Indel.editops(text[::-1], token_text[::-1]).as_matching_blocks()
    return {
        len(text) - 1 - block.a - step: len(token_text) - 1 - block.b - step
        for block in blocks
        for step in range(block.size)
    }


def _printable_ascii(text: str) -> str:
    """Return only the visible ASCII characters, which survive every way of writing tokens."""
    return re.sub(r"[^!-~]", "", text)


def _has_same_characters(candidate: str, expected: str) -> bool:
    """Return whether the candidate has only the expected characters, and all of them unless some were replaced."""
    characters = set(candidate) - set(f"{REPLACEMENT_CHAR} \n{MASK}")
    if REPLACEMENT_CHAR in candidate:
        return characters <= set(expected)
    return characters == set(expected) - set(" \n")
