"""What surrounds an answer and is no part of it: greetings, headings, fences, Markdown and a stated confidence.

Everything here works on spans of the reply, so that the answer's tokens can be found again.
"""

import re
from typing import NamedTuple


class Span(NamedTuple):
    start: int
    end: int

    def of(self, text: str) -> str:
        return text[self.start : self.end]


BLANKS = " \t\r\n\xa0\u3000\u200b\u200c\u200d\u2060\ufeff"
MOST_LAYERS = 12  # of wrapping that are taken off
LONGEST_CLOSING = 400  # characters at the end of a reply that are searched for a farewell

ASSENT = (
    r"sure(?: thing)?|certainly|of course|absolutely|okay|ok|alright|no problem|(?:great|good) question"
    r"|claro(?: que sí)?|por supuesto|bien sûr|natürlich|gerne?|certo|com certeza|конечно|好的|当然(?:可以)?"
    r"|もちろんです"
)
SALUTE = r"(?:hello|hi|hey)(?: there)?|hola|bonjour|hallo|olá|ciao|привет|здравствуйте|[你您]好|こんにちは|안녕하세요"
OFFER = (
    r"(?:(?:i(?:['’]d be|['’]m| am| would be) )?(?:happy|glad) to|i can|let me) (?:help|assist)\b"
    r"|thanks?(?: you)? for (?:asking|(?:the|your) question)|(?:that['’]s|that is|what) an? (?:great|good) question"
)
OPENERS = re.compile(
    rf"(?i)(?:{ASSENT})[ ]?(?:[!！，。]|[.,](?=\s)|(?=\n))|[¡]?(?:{SALUTE})(?:[!！，。]|\.(?=\s)|,?(?=\n))"
    rf"|(?:hello|hi|dear) \w+,(?=\n)|(?:{OFFER})[\w ]{{0,40}}(?:[!.,:]|(?=\n)|$)"
    r"|here(?: is|['’]s| are| you go)[^\n:]{0,60}:(?=\s*\n)"
    r"|(?:#{1,6} [^\n]*|[^\n]{1,80}\n(?:={3,}|-{3,})|[-=*_]{3,}"
    r"|[*_]{0,3}\w{1,30}(?: \w{1,30})? ?[*_]{0,3}:[*_]*)(?=[ \t]*\n)"
    r"|<\|\w+\|>"
)
CLOSERS = re.compile(
    r"(?i)(?:(?<=[.!?\n])\s*|,\s)(?:(?:i )?hope (?:this|that|it) (?:helps|answer)"
    r"|(?:please )?let me know (?:if|whether)"
    r"|(?:please )?feel free to|is there anything else|would you like"
    r"|thanks?(?: you)? for asking)[^\n.!?]*[.!?]?\W{0,4}$"
    r"|<\|\w+\|>$|\n[-=*_]{3,}$"
)
# Each has what it encloses as its last group.
ENCLOSURES = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"```(?:[\w+-]*[ \t]*\n)?((?:(?!```).)*)(?:```)?",
        r"(\*{1,3}|_{1,3}|`)((?:(?!\1).)+)\1[.。]?",
        r"\${1,2}([^$]+)\${1,2}\.?",
        r"\\[(\[]((?:(?!\\[)\]]).)+)\\[)\]]\.?",
        r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}",
        r"(?:#{1,6}|>) ([^\n]*)",
    )
]
CONFIDENCE_WORDS = (
    r"confidence|certainty|confian[zçc][ae]|konfidenz|sicherheit|fiducia|confidenza|уверенность"
    r"|置信度|信心|确信度|確信度|信頼度|自信度|신뢰도|확신도"
)
STATED = re.compile(
    rf"(?im)(?:(?:^|(?<=[\s,;|(\[，。（]))[*_]{{0,2}}(?:{CONFIDENCE_WORDS})"
    rf"|(?:^|(?<=[.,;|(] )|(?<=\())[*_]{{0,2}}probability)"
    r"(?: score| level)?(?: ?\([^()\n]{1,20}\))?[*_ ]{0,3}(?:[:：=]|- )[^\n\w]{0,8}(?:\d"
    r"|(?:very )?(?:high|medium|low)\b)"
    r"|<confidence>|(?<=[.!,(\n]) ?I(?:['’]m| am) (?:about |around )?\d{1,3} ?% (?:sure|confident|certain)[.!)]*$"
    r"|\(\d{1,3} ?% (?:sure|confident|confidence)\)"
)
# A small model may go on to make up the next question, and answer that too.
NEXT_QUESTION = re.compile(r"\n[ \t*]*(?:Question|Q|User|Human)[ *]*:")


def trim(text: str, span: Span, leading: str = BLANKS, trailing: str = BLANKS) -> Span:
    """The span without such characters at its ends."""
    start = span.end - len(span.of(text).lstrip(leading))
    return Span(start, start + len(text[start : span.end].rstrip(trailing)))


def unwrap(text: str, span: Span) -> Span:
    """The span without all that surrounds its answer. It is empty if nothing else is there."""
    span = trim(text, span)
    for _ in range(MOST_LAYERS):
        inner = trim(text, _without_one_layer(text, span))
        if inner == span:
            break
        span = inner
    return span


def before_next_question(text: str, span: Span) -> Span:
    """The span up to a question that the model puts to itself after it has written something else."""
    span = trim(text, span)
    found = NEXT_QUESTION.search(text, *span)
    return Span(span.start, found.start()) if found else span


def _without_one_layer(text: str, span: Span) -> Span:
    for enclosure in ENCLOSURES:
        if found := enclosure.fullmatch(text, *span):
            return Span(*found.span(enclosure.groups))
    opener = OPENERS.match(text, *span)
    # Alone, "Hello!" may be a song's title. An offer of help is never an answer.
    if opener and (opener.end() < span.end or re.match(OFFER, opener[0], re.IGNORECASE)):
        return Span(opener.end(), span.end)
    if closer := CLOSERS.search(text, max(span.start + 1, span.end - LONGEST_CLOSING), span.end):
        return Span(span.start, closer.start())
    if stated := STATED.search(text, *span):
        before = trim(text, Span(span.start, stated.start()), trailing=f"{BLANKS},;|([-–，（")
        if before.of(text):
            return before
        line_end = text.find("\n", stated.end(), span.end)
        if line_end > 0:
            return Span(line_end, span.end)
        if "probability" not in stated[0].lower():  # that may be what was asked for
            return Span(span.end, span.end)
    return span
