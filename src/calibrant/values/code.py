"""Compares code by its form, never by its words. Equal forms are the same, and a changed operator or value differs."""

import ast
import re
import warnings
from difflib import SequenceMatcher
from functools import lru_cache

REWRITTEN = "the code is written otherwise than the gold, and only running both could tell"
MAX_CHARS = 20_000
STATEMENT = (
    r"select\s.*\bfrom\s|select\s+[\w(*]+\(|with\s+(?:recursive\s+)?\w+(?:\s*\([\w, ]*\))?\s+as\s*\(|insert\s+into\s"
    r"|update\s+\S+\s+set\s|delete\s+from\s+\S+(?:\s+where\s|;|$)|(?:create|alter|drop)\s+(?:table|view|index)\s"
)
# "Select the file from the menu" is prose, and its capital shows it.
SQL = re.compile(rf"(?s)\b(?![A-Z][a-z]+\s+(?:the|an?|your)\s)(?i:{STATEMENT})")
STARTS_STATEMENT = re.compile(r"(?i)[:\n] *(?=(?:select|with|insert|update|delete)\s)")
OPERATOR = r">>|<<|[<>=!]=|<>|[<>=≤≥≠]"
RELATION = re.compile(rf"(?<![\w.])(?P<left>[\w.]+) ?(?P<operator>{OPERATOR}) ?(?P<right>-?\w+(?:\.\w+)*)")
MIRRORED = {">": "<", ">=": "<=", ">>": "<<", "=": "=", "==": "==", "!=": "!="}
OTHER_CODE = re.compile(
    r"(?s)```|[\w)\]'\"] ?(?:[=!<>+]=|&&|\|\||=>|::) ?[-\w(\['\"]|\w\.[a-z_]\w*\("  # an operator or a method
    r"|\w\[[-\w:'\"]*\](?: ?[-+*=]|$)"  # an index
    r"|^(?!(?:sqrt|log|ln|exp|sin|cos|tan)\()[a-z_]\w*\(.*\);?$"  # a call
    r"|^(?:def|class|function|fn|func) \w+ ?[(:{]"
    r"|^(?:lambda\b[\w, ]*:|import \w+$|from \S+ import|(?:let|const|var) \w+ =)"
    r"|^return\b.*[-+*/%(\[]|^[\w.]+ ?(?:[<>]|= ?['\"\[{])|^[a-z_]\w+ = \w+ ?[-+*/%(]"
    r"|^\[[-\d'\"\[{(].*\]$|^\{.*[,:].*\}$|^\(['\"].*,.*\)$"  # a list, a mapping or a tuple
    r"|^[a-z][\w./-]*(?: [^\s]+){0,3} (?:--?[a-zA-Z]|\| [a-z])"  # a shell's command
    r"|^=[A-Z]+\(|^\^.*\$$"  # a spreadsheet's formula, or a regular expression
)
TOOL_CALL = re.compile(r"\w+\((?:\{|\w+=)")  # whose name is a part of the answer
FENCED = re.compile(r"(?s)```(?:[\w+-]*[ \t]*\n)?(.*?)(?:```|$)|`([^`\n]+)`(?![.\w])")
STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
TOKEN = re.compile(rf"(?s){STRING}|\d+(?:\.\d+)*|\w+|\n *|[-+*/%<>=!&|^~]+|\S")
LITERAL = re.compile(rf"(?s){STRING}|\d+(?:\.\d+)*|(?i:true|false|null|none)")
OPERATOR_TOKEN = re.compile(r"(?i)[-+*/%<>=!&|^~]+|and|or|not|desc|min|max|sum|avg|union|intersect|except")


def is_code(text: str) -> bool:
    """Whether a text is a query, a program, a command or a relation such as A>B."""
    text = text.strip()
    if relation := RELATION.fullmatch(text):
        return relation["operator"] != "=" or (len(text.replace(" ", "")) == len("A=B") and text[-1].isalpha())
    return bool(SQL.match(text) or OTHER_CODE.search(text[:MAX_CHARS]))


def compare_code(given: str, wanted: str) -> bool | None:
    """Return whether a text gives the wanted code. A rewrite is unclear, since only running both could tell."""
    theirs = code_form(unfenced(wanted))
    verdicts = {_compare_forms(code_form(each), theirs) for each in _code_within(given, unfenced(wanted))}
    return verdicts.pop() if len(verdicts) == 1 else None


@lru_cache(maxsize=2**14)
def code_form(code: str) -> tuple[str, ...]:
    """Return the tokens of some code, without its layout, its comments or a query's aliases."""
    code = code.strip().removesuffix(";")
    if relation := RELATION.fullmatch(code):
        left, operator, right = (part.casefold() for part in relation.groups())
        operator = {"≤": "<=", "≥": ">=", "≠": "!=", "<>": "!="}.get(operator, operator)
        if operator in MIRRORED and (MIRRORED[operator] != operator or right < left):
            left, operator, right = right, MIRRORED[operator], left
        return left, operator, right
    if len(code) <= MAX_CHARS:
        from calibrant.values.sql import canonical_sql

        code = (canonical_sql(code) if SQL.match(code) else _canonical_python(code)) or " ".join(code.split())
    return tuple(TOKEN.findall(code))


def unfenced(text: str) -> str:
    """Return a text that is one block of code without its fence."""
    fenced = FENCED.fullmatch(text.strip())
    return (fenced[1] or fenced[2] or "").strip() if fenced else text.strip()


def query_in(text: str) -> str:
    """Return the query in a reply: its last block of SQL, or else from the first statement on, or else all of it."""
    blocks = [(block or inline).strip() for block, inline in FENCED.findall(text[:MAX_CHARS])]
    if SQL.match(text := text.strip()) or len(text) > MAX_CHARS:
        return text
    if queries := [block for block in blocks if SQL.search(block)]:
        return str(queries[-1])
    start = STARTS_STATEMENT.search(text)
    is_announced = start and SQL.match(text, start.end()) and not text.startswith(("(", "--", "/*"))
    return text[start.end() :].partition("\n\n")[0].strip() if start and is_announced else unfenced(text)


def _code_within(text: str, wanted: str) -> list[str]:
    """Return the pieces of a text that are code of the wanted sort, or else the whole of it."""
    blocks = [block for block, _inline in FENCED.findall(text) if block]
    if blocks or RELATION.fullmatch(text.strip()) or SQL.match(text.strip()):
        return blocks or [text]
    if inline := [piece for _block, piece in FENCED.findall(text) if is_code(piece)]:
        return inline
    if SQL.match(wanted) and (query := SQL.search(text)):
        return [re.split(r";|\n\n", text[query.start() :])[0].removesuffix(".")]
    is_prose = not re.search(r"(?i)\b(?:and|or|not)\b|&&|\|\||!", text)
    if RELATION.fullmatch(wanted) and is_prose and (relations := [found[0] for found in RELATION.finditer(text)]):
        return relations
    return [text]


def _compare_forms(given: tuple[str, ...], wanted: tuple[str, ...]) -> bool | None:
    if given == wanted:
        return True
    if len(given) == len(wanted) == 3 and re.fullmatch(OPERATOR, wanted[1]) and re.fullmatch(OPERATOR, given[1]):
        if {given[0], given[2]} == {wanted[0], wanted[2]}:
            return False
    elif sorted(given) == sorted(wanted) and wanted[0] not in "[(":  # the order may not matter, unless it is a list's
        return None
    if all(TOOL_CALL.match("".join(form)) for form in (given, wanted)) and given[0] != wanted[0]:
        return False
    if [token.strip("'") for token in given] == [token.strip("'") for token in wanted]:  # SQL may take '1' for 1
        return None
    changes = [
        (*given[start:end], *wanted[its_start:its_end])
        for tag, start, end, its_start, its_end in SequenceMatcher(None, given, wanted).get_opcodes()
        if tag != "equal"
    ]
    # "> 2" is ">= 3" for whole numbers, so an operator and a value that change together settle nothing.
    for pattern in (OPERATOR_TOKEN, LITERAL):
        if all(pattern.fullmatch(token) for change in changes for token in change):
            return False
    return None


def _canonical_python(code: str) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes that Python does not know
            return ast.unparse(ast.parse(code))
    except (MemoryError, RecursionError, SyntaxError, ValueError):
        return None
