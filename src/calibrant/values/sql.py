"""Rewrites a query in one form, in which only what can change its result is left."""

from collections import Counter

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

DIALECT = "sqlite"  # it takes every kind of quote
MIRRORED: dict[type, type] = {exp.GT: exp.LT, exp.LT: exp.GT, exp.GTE: exp.LTE, exp.LTE: exp.GTE}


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
        # SQLite and MySQL read name = "Ada" as a text.
        is_compared = isinstance(column.parent, exp.Predicate) and column.arg_key != "this"
        if is_compared and column.this.args.get("quoted") and not column.table:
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
