import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibrant.config import Judge
from calibrant.judging.field_verdicts import judge_record
from calibrant.judging.records import find_record, read_fields

SCALARS = st.none() | st.booleans() | st.integers() | st.text('ab"\\:,{ é')
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab."), inner, max_size=3)
)
RECORDS = st.dictionaries(st.text("ab.[", max_size=2), VALUES, max_size=4)


def verdicts(answer, gold, **settings):
    fields = judge_record(json.dumps(answer), [json.dumps(gold)], Judge(kind="fields", **settings))
    return {field.path: field.correct for field in fields}


@pytest.mark.parametrize(
    ("value", "gold", "correct"),
    [
        (14, 14.0, True),
        ("$1,234.50", 1234.5, True),
        ("1.234,50 EUR", 1234.5, True),
        ("5 USD", "€5", False),
        ("5 USD", "€4.60", None),
        (-5, 5, False),
        (0.3, 0.31, False),
        ("007", "7", False),
        ("INV-12", "inv 12", True),
        ("12-3", "9", False),
        ("1.2.3", "123", False),
        ("March 4, 2026", "2026-03-04T00:00:00", True),
        ("14/03/2026", "2026-03-14", True),
        ("03/04/2026", "2026-03-04", None),
        ("2026-03-05", "2026-03-04", False),
        ("ACME, Inc.", "Acme Inc", True),
        ("Acme", "Acme Inc", False),
        ("C++", "C#", False),
        ("N/A", None, True),
        (0, None, False),
        (None, 0, False),
        ("yes", True, True),
        (1, True, False),
        ("a", ["a"], True),
        ("250-", -250, True),
        ("5 kg", "5000 g", True),
        ("2025-06-17T08:00:00Z", "2025-06-17T10:00:00+02:00", True),
    ],
)
def test_a_value_is_judged_by_its_type(value, gold, correct):
    assert verdicts({"x": value}, {"x": gold}) == {"x": correct}


def test_each_item_of_a_list_has_its_verdict():
    assert verdicts({"x": ["b", "A"]}, {"x": ["a", "b"]}) == {"x[0]": True, "x[1]": True}
    assert verdicts({"x": ["a", "a"]}, {"x": ["a", "b"]}) == {"x[0]": True, "x[1]": False}
    assert verdicts({"x": ["a"]}, {"x": ["b", "a"]}) == {"x[0]": True, "x[1]": False}
    assert all(verdicts({"x": list(range(200))}, {"x": list(range(200))[::-1]}).values())


def test_a_tolerance_applies_to_numbers():
    assert verdicts({"x": 10.04, "y": 10.2}, {"x": 10, "y": 10}, tolerance=0.05) == {"x": True, "y": False}


def test_missing_and_extra_fields_are_wrong_unless_null():
    found = verdicts({"extra": 1, "blank": None}, {"lost": {"a": 1}, "absent": None})
    assert found == {"extra": False, "blank": True, "lost.a": False}


def test_items_are_paired_whatever_their_order():
    gold = {"items": [{"sku": "a", "n": 1}, {"sku": "b", "n": 2}, {"sku": "c"}]}
    assert verdicts({"items": [{"sku": "b", "n": 3}, {"sku": "a", "n": 1}]}, gold) == {
        "items[0].sku": True, "items[0].n": False, "items[1].sku": True, "items[1].n": True, "items[2].sku": False,
    }  # fmt: skip


@pytest.mark.parametrize(
    "text",
    [
        '{"a": {"b": 1}, "c": ',
        '{"a": 1} or {"a": 2}',
        '{"a": 1, "a": 2}',
        '[{"a": 1}, {"a": 1}]',
        '{"a":' * 20 + "1" + "}" * 20,
    ],
)
def test_a_broken_or_ambiguous_record_is_not_read(text):
    assert find_record(text) is None


def test_a_record_is_read_from_prose_or_as_python_writes_it():
    assert find_record('Use {braces}: ```json\n{"a": "x"}\n``` Done.').content == {"a": "x"}
    assert find_record("{'a': None, 'b': True}").content == {"a": None, "b": True}


@given(RECORDS, st.sampled_from([None, 2]))
def test_each_field_is_located_and_agrees_with_itself(record, indent):
    text = json.dumps(record, indent=indent)
    fields = read_fields(text)
    assert verdicts(record, record) == dict.fromkeys((field.path for field in fields), True)
    for field in fields:
        if not isinstance(field.value, list):
            assert json.loads(field.span.of(text)) == field.value


@given(RECORDS, RECORDS)
def test_every_field_of_an_answer_gets_a_verdict(answer, gold):
    assert {field.path for field in read_fields(json.dumps(answer))} <= verdicts(answer, gold).keys()
