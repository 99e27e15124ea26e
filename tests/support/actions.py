"""Small logs of tool calls, agents' runs, queries and pairwise verdicts."""

import json

import numpy as np
import polars as pl

REFUND = {
    "type": "object",
    "properties": {
        "order": {"type": "integer"},
        "reason": {"type": "string", "enum": ["damaged", "late"]},
        "notify": {"type": "boolean", "default": True},
    },
    "required": ["order"],
}
TOOLS = [
    {"type": "function", "function": {"name": "refund", "description": "Refund an order.", "parameters": REFUND}},
    {"name": "track", "description": "Find a parcel.", "input_schema": {"properties": {"order": {"type": "integer"}}}},
]


def call(name, identifier="1", **arguments):
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def calling(name, result, **arguments):
    return [
        {"role": "assistant", "content": None, "tool_calls": [call(name, **arguments)]},
        {"role": "tool", "tool_call_id": "1", "content": result},
    ]


def run(order, result="Refunded 120.50", said="The refund of $120.5 has been issued."):
    return [
        {"role": "system", "content": "You handle refunds."},
        {"role": "user", "content": f"Please refund order {order}."},
        *calling("track", f'{{"order": {order}, "total": 120.50}}', order=order),
        *calling("refund", result, order=order),
        {"role": "assistant", "content": said},
        {"role": "user", "content": f"Thanks! <b>{result}</b>"},
    ]


def _log(count, seed, row):
    """`row` gives the columns for an order's number and whether the answer is right. A tenth of the labels differ."""
    random = np.random.default_rng(seed)
    rows = []
    for number in range(1000 * (seed + 1), 1000 * (seed + 1) + count):
        is_right = bool(random.random() < 0.6)
        own = {"id": str(number), "score_stated": round(random.random(), 2), **row(number, is_right)}
        rows.append(own | {"correct": is_right != (random.random() < 0.1)})
    return pl.DataFrame(rows)


def calls(count, seed=0):
    def row(number, is_right):
        answer = [{"name": "refund", "arguments": {"order": number if is_right else 7, "reason": "late"}}]
        return {"question": f"Refund order {number}.", "answer": json.dumps(answer), "tools": json.dumps(TOOLS)}

    return _log(count, seed, row)


def runs(count, seed=0):
    def row(number, is_right):
        return {"messages": json.dumps(run(number // 2) if is_right else run(number // 2, "Error: not allowed"))}

    return _log(count, seed, row)


def queries(count, seed=0):
    def row(number, is_right):
        return {
            "question": f"What is the total of order {number}?",
            "context": "CREATE TABLE orders (id INT, total REAL);",
            "answer": f"SELECT {'total' if is_right else 'price'} FROM orders WHERE id = {number}",
            "result": "[[12]]" if is_right else "error: no such column: price",
        }

    return _log(count, seed, row)


def verdicts(count, seed=0):
    """A judge that picks whichever response comes first when it is wrong."""

    def row(number, is_right):
        pick = "AB"[number % 2] if is_right else "A"
        return {
            "question": f"Which reply to ticket {number} is better?",
            "answer": pick,
            "answer_swapped": pick if is_right else "B",
        }

    return _log(count, seed, row)
