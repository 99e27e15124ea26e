"""Parses a query, and rewrites it in one form, in which only what can change its result is left."""

import logging
import re
from collections import Counter
from contextlib import suppress
from functools import lru_cache

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from calibrant.values.code import MAX_CHARS

DIALECT = "sqlite"  # it takes every kind of quote
OTHER_DIALECTS = ("postgres", "mysql", "tsql", "bigquery", "snowflake", "duckdb")
STATEMENTS = (exp.Query, exp.DML, exp.DDL, exp.Drop, exp.Alter, exp.Show, exp.Describe, exp.Pragma)
TABLE_DEFINITION = re.compile(r"(?i)\bcreate\s+(?:\w+\s+){0,3}?(?:table|view)\s+(?:if\s+not\s+exists\s+)?([^\s(]+)")
MIRRORED: dict[type, type] = {exp.GT: exp.LT, exp.LT: exp.GT, exp.GTE: exp.LTE, exp.LTE: exp.GTE}


logging.getLogger("sqlglot").addHandler(logging.NullHandler())  # or it prints each query that it cannot read


def parse_query(query: str) -> exp.Expr | None:
    """Return a query's tree, by the first dialect in which it is valid. None if it is in none, or is too long."""
    for dialect in (DIALECT, *OTHER_DIALECTS) if len(query) <= MAX_CHARS else ():
        with suppress(RecursionError, sqlglot.errors.SqlglotError):
            statements = [each for each in sqlglot.parse(query, read=dialect) if each and each.key != "semicolon"]
            is_whole = all(select.expressions for each in statements for select in each.find_all(exp.Select))
            if statements and is_whole and all(isinstance(each, STATEMENTS) for each in statements):
                return statements[-1]
    return None


def sort_directions(query: str) -> list[bool]:
    """Return, for each key by which a query sorts its result, whether it descends."""
    order = tree.args.get("order") if (tree := parse_query(query)) else None
    return [bool(key.args.get("desc")) for key in order.expressions] if order else []


def literals_of(tree: exp.Expr) -> list[str]:
    """Return the texts and numbers that a query compares something with, less a pattern's wildcards."""
    texts = [each.name for each in tree.find_all(exp.Literal) if isinstance(each.parent, exp.Predicate)]
    return [text.strip("%") for text in (*texts, *(each.name for each in tree.find_all(exp.Column) if _is_text(each)))]


def names_found(tree: exp.Expr, schema: str) -> list[bool]:
    """Return, for each table and column that a query names, whether a description of the database has it.

    If that has CREATE TABLE statements, a column must be in its own table's. Otherwise any mention will do.
    """
    everything, by_table = _schema_words(schema)
    own = {each.alias.lower() for each in tree.find_all(exp.Alias, exp.CTE, exp.Subquery)}
    own |= {column.name.lower() for each in tree.find_all(exp.TableAlias) for column in each.columns}
    tables = [each for each in tree.find_all(exp.Table) if each.name and each.name.lower() not in own]
    found = [name in by_table if by_table else _words(name) <= everything for name in (t.name.lower() for t in tables)]
    for column in tree.find_all(exp.Column):
        if column.is_star or column.name.lower() in own or _is_text(column):
            continue
        owners = [each for each in tables if each.alias_or_name.lower() == column.table.lower()] or tables
        words = (by_table.get(each.name.lower(), everything) for each in owners)
        found.append(any(_words(column.name) <= each for each in words))
    return found


@lru_cache(maxsize=32)
def _schema_words(schema: str) -> tuple[set[str], dict[str, set[str]]]:
    """Return all the words of a schema, and those of each table's definition. It need not be valid SQL."""
    _, *parts = TABLE_DEFINITION.split(schema)
    names = (name.rpartition(".")[2].strip("\"'`[]").lower() for name in parts[::2])
    return _words(schema), dict(zip(names, map(_words, parts[1::2]), strict=True))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _is_text(column: exp.Column) -> bool:
    """SQLite and MySQL read name = "Ada" as a text."""
    is_compared = isinstance(column.parent, exp.Predicate) and column.arg_key != "this"
    return bool(is_compared and column.this.args.get("quoted") and not column.table)


def canonical_sql(query: str) -> str | None:
    """Return the query without its case, its aliases or the order of its conditions. None if it cannot be parsed."""
    try:
        statements = [_canonical(each) for each in sqlglot.parse(query, read=DIALECT) if each]
        return "; ".join(
            each.sql(DIALECT, comments=False, unsupported_level=sqlglot.ErrorLevel.IGNORE) for each in statements
        )
    except (RecursionError, sqlglot.errors.SqlglotError):
        return None


def _canonical(tree: exp.Expr) -> exp.Expr:
    for column in list(tree.find_all(exp.Column)):
        if _is_text(column):
            column.replace(exp.Literal.string(column.name))
    for identifier in tree.find_all(exp.Identifier):
        identifier.set("this", identifier.name.lower())
        identifier.set("quoted", not identifier.name.isidentifier())
    _rename_tables(traverse_scope(tree))
    if isinstance(tree, exp.Select):
        _drop_output_names(tree)
    for node in reversed(list(tree.walk())):
        _put_in_order(node)
    return tree


def _rename_tables(scopes: list[Scope]) -> None:
    """Name each table by itself and its occurrence, and drop the name from the columns of a query's only table."""
    occurrences: Counter[str] = Counter()
    names = {}
    for scope in scopes:
        for table in scope.tables:
            occurrences[table.name] += 1
            names[id(scope), table.alias_or_name] = f"{table.name}_{occurrences[table.name]}"
    for scope in scopes:
        for column in scope.find_all(exp.Column):
            owner: Scope | None = scope
            while owner and (id(owner), column.table) not in names:
                owner = owner.parent
            if owner:
                is_only_table = owner is scope and len(scope.selected_sources) == 1
                column.set("table", None if is_only_table else exp.to_identifier(names[id(owner), column.table]))
    for scope in scopes:
        for table in scope.tables:
            table.set("alias", exp.TableAlias(this=exp.to_identifier(names[id(scope), table.alias_or_name])))


def _drop_output_names(query: exp.Select) -> None:
    named = {each.alias: each.this for each in query.expressions if isinstance(each, exp.Alias)}
    for clause in filter(None, (query.args.get(name) for name in ("group", "having", "order"))):
        for column in list(clause.find_all(exp.Column)):
            if column.name in named and not column.table and column.parent_select is query:
                column.replace(named[column.name].copy())
    query.set("expressions", [each.unalias() for each in query.expressions])


def _put_in_order(node: exp.Expr) -> None:
    """Give one spelling to what has several: a literal comes last, and a conjunction's parts are sorted."""
    if isinstance(node, exp.Ordered) and not node.args.get("desc"):
        node.set("desc", None)
    elif isinstance(node, exp.Join) and node.kind in ("INNER", "OUTER"):
        node.set("kind", None)
    elif isinstance(node, exp.EQ | exp.NEQ):
        first, second = sorted((node.left, node.right), key=lambda side: (isinstance(side, exp.Literal), side.sql()))
        node.replace(type(node)(this=first, expression=second))
    elif type(node) in MIRRORED and isinstance(node.this, exp.Literal):
        node.replace(MIRRORED[type(node)](this=node.expression, expression=node.this))
    elif isinstance(node, exp.And | exp.Or) and type(node.parent) is not type(node):
        parts = sorted(node.flatten(unnest=False), key=lambda part: part.sql())
        node.replace((exp.and_ if isinstance(node, exp.And) else exp.or_)(*parts, wrap=False))
