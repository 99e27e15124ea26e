"""Removes what surrounds an answer: greetings, headings, code fences, Markdown and a stated confidence.

Everything here works on spans of the reply and not on copies, so that the answer's tokens can be found afterwards.
"""

import re
from typing import NamedTuple


class Span(NamedTuple):
    """The start and the end of a part of a text, as for a slice."""

    start: int
    end: int

    def of(self, text: str) -> str:
        return text[self.start : self.end]


# White space, including the no-break, ideographic and zero-width kinds.
BLANKS = " \t\r\n\xa0\u3000\u200b\u200c\u200d\u2060\ufeff"
MAX_LAYERS = 12  # how many nested layers of wrapping are removed
MAX_CLOSER_CHARS = 400  # how much of the end of a reply is searched for a closing remark

ASSENT = (
    r"sure(?: thing)?|certainly|of course|absolutely|okay|ok|alright|no problem|(?:great|good) question"
    r"|claro(?: que sí)?|por supuesto|bien sûr|natürlich|gerne?|certo|com certeza|конечно|好的|当然(?:可以)?"
    r"|もちろんです"
)
GREETING = r"(?:hello|hi|hey)(?: there)?|hola|bonjour|hallo|olá|ciao|привет|здравствуйте|[你您]好|こんにちは|안녕하세요"
OFFER_OF_HELP = (
    r"(?:(?:i(?:['’]d be|['’]m| am| would be) )?(?:happy|glad) to|i can|let me) (?:help|assist)\b"
    r"|thanks?(?: you)? for (?:asking|(?:the|your) question)|(?:that['’]s|that is|what) an? (?:great|good) question"
)
# What may come before an answer: "Sure!", "Hello.", an offer of help, a line such as "Here is the answer:", a heading,
# a horizontal rule, a short label on its own line, or a special token.
OPENERS = re.compile(
    rf"(?i)(?:{ASSENT})[ ]?(?:[!！，。]|[.,](?=\s)|(?=\n))|[¡]?(?:{GREETING})(?:[!！，。]|\.(?=\s)|,?(?=\n))"
    rf"|(?:hello|hi|dear) \w+,(?=\n)|(?:{OFFER_OF_HELP})[\w ]{{0,40}}(?:[!.,:]|(?=\n)|$)"
    r"|here(?: is|['’]s| are| you go)[^\n:]{0,60}:(?=\s*\n)"
    r"|(?:#{1,6} [^\n]*|[^\n]{1,80}\n(?:={3,}|-{3,})|[-=*_]{3,}"
    r"|[*_]{0,3}\w{1,30}(?: \w{1,30})? ?[*_]{0,3}:[*_]*)(?=[ \t]*\n)"
    r"|<\|\w+\|>"
)
# What may come after an answer: a remark such as "I hope this helps", a special token, or a horizontal rule.
CLOSERS = re.compile(
    r"(?i)(?:(?<=[.!?\n])\s*|,\s)(?:(?:i )?hope (?:this|that|it) (?:helps|answer)"
    r"|(?:please )?let me know (?:if|whether)"
    r"|(?:please )?feel free to|is there anything else|would you like"
    r"|thanks?(?: you)? for asking)[^\n.!?]*[.!?]?\W{0,4}$"
    r"|<\|\w+\|>$|\n[-=*_]{3,}$"
)
# Markup around a whole answer. The last group of each pattern is the content.
ENCLOSURES = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"```(?:[\w+-]*[ \t]*\n)?((?:(?!```).)*)(?:```)?",  # a code fence
        r"(\*{1,3}|_{1,3}|`)((?:(?!\1).)+)\1[.。]?",  # bold, italics or inline code
        r"\${1,2}([^$]+)\${1,2}\.?",  # LaTeX in dollar signs
        r"\\[(\[]((?:(?!\\[)\]]).)+)\\[)\]]\.?",  # LaTeX in escaped brackets
        r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}",  # a LaTeX font command
        r"(?:#{1,6}|>) ([^\n]*)",  # a heading or a block quote
    )
]
CONFIDENCE_WORDS = (
    r"confidence|certainty|confian[zçc][ae]|konfidenz|sicherheit|fiducia|confidenza|уверенность"
    r"|置信度|信心|确信度|確信度|信頼度|自信度|신뢰도|확신도"
)
# A confidence that is given beside the answer: "Confidence: 0.9", "Probability: high", a <confidence> tag, a final "I
# am 90% sure", or "(90% sure)".
STATED_CONFIDENCE = re.compile(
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
    """Return the span without the `leading` characters at its start and the `trailing` ones at its end."""
    start = span.end - len(span.of(text).lstrip(leading))
    return Span(start, start + len(text[start : span.end].rstrip(trailing)))


def unwrap(text: str, span: Span) -> Span:
    """Return the span without everything that surrounds its answer. It is empty if it holds no answer."""
    span = trim(text, span)
    for _ in range(MAX_LAYERS):
        inner = trim(text, _without_one_layer(text, span))
        if inner == span:
            break
        span = inner
    return span


def before_next_question(text: str, span: Span) -> Span:
    """Return the span up to any further question that the model made up after its answer."""
    span = trim(text, span)
    question = NEXT_QUESTION.search(text, *span)
    return Span(span.start, question.start()) if question else span


def _without_one_layer(text: str, span: Span) -> Span:
    """Return the span without its outermost wrapping, or unchanged if it has none."""
    for enclosure in ENCLOSURES:
        if enclosed := enclosure.fullmatch(text, *span):
            return Span(*enclosed.span(enclosure.groups))
    opener = OPENERS.match(text, *span)
    # Alone, "Hello!" may be a song's title. An offer of help is never an answer.
    if opener and (opener.end() < span.end or re.match(OFFER_OF_HELP, opener[0], re.IGNORECASE)):
        return Span(opener.end(), span.end)
    if closer := CLOSERS.search(text, max(span.start + 1, span.end - MAX_CLOSER_CHARS), span.end):
        return Span(span.start, closer.start())
    if stated := STATED_CONFIDENCE.search(text, *span):
        # The answer is what comes before the confidence or, if nothing does, what follows its line.
        before = trim(text, Span(span.start, stated.start()), trailing=f"{BLANKS},;|([-–，（")
        if before.of(text):
            return before
        line_end = text.find("\n", stated.end(), span.end)
        if line_end > 0:
            return Span(line_end, span.end)
        if "probability" not in stated[0].lower():  # a probability may itself be the answer
            return Span(span.end, span.end)
    return span
