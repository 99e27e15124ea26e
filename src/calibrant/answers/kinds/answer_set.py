"""A list of answers, of which each is scored by itself."""

import re

from calibrant.answers.kind import Kind, ParsedReply, Row
from calibrant.judging.final_answer import BLANK, read_final_answer
from calibrant.judging.markers import BULLETED
from calibrant.judging.text import first_json
from calibrant.judging.wrapping import Span, unwrap


class AnswerSet(Kind):
    max_tokens = 256
    judge = "set"
    is_list = True

    def read(self, example: Row, reply: str, cut_off: bool, is_recorded: bool) -> ParsedReply:
        if cut_off:  # only the last line was cut, so it is dropped and any lines before it count
            reply, cut_off = reply.rpartition("\n")[0], "\n" not in reply.strip()
        final = read_final_answer(reply, example["question"], cut_off=cut_off, asked_for_phrase=False)
        if final.text is None or final.status != "ok":
            return ParsedReply([] if final.text is None else [final.text], final.status, final.reason, final.span)
        items = _list_items(final.text, separator=r"[\n;|]" if is_recorded else r"\n")
        return ParsedReply(items, span=final.span) if items else ParsedReply([], "unreadable", BLANK)


def _list_items(answer: str, separator: str) -> list[str]:
    """Return the distinct items of a JSON list or a plain one, without bullets or a line that only announces them."""
    document = first_json(answer) if answer.startswith("[") else None
    lines = [str(item) for item in document] if isinstance(document, list) else re.split(separator, answer)
    items: dict[str, str] = {}
    for line in lines:
        bullet = BULLETED.match(line)
        after_bullet = Span(bullet.end() if bullet else 0, len(line))
        item = unwrap(line, after_bullet).of(line)
        if item and not item.endswith(":"):
            items.setdefault(item.casefold(), item)
    return list(items.values())


KIND = AnswerSet()
