"""A value equals each of its spellings, and differs from each one-step change, for every part that reads values."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calibrant.config import Judge
from calibrant.grounding.conflicts import conflict_signals
from calibrant.grounding.sources import Source
from calibrant.grounding.words import Words
from calibrant.judging.field_verdicts import same_value
from calibrant.judging.matching import match
from calibrant.values.code import compare_code
from calibrant.values.texts import canonical, compare_texts, differ

# Each list has the spellings of one thing, and no two lists of a kind mean the same.
BOUNDS = (
    [["more than ", "over ", "> "], ["less than ", "under ", "< "]],
    [["at least ", "≥ ", "no less than "], ["at most ", "≤ "]],
)
SCALES = [[""], [" thousand"], [" million", " Millionen", " mn"], [" billion", " bn", " Milliarden"]]
UNITS = [
    ["{} mg", "{} milligrams", "{} miligramos"], ["{} g", "{} grams"], ["{} km", "{} kilometres", "{} kilometers"],
    ["{} miles", "{} mi"], ["{} MB", "{} megabytes"], ["{} Mb", "{} megabits"], ["{} GB", "{} gigabytes"],
    ["{} kW", "{} kilowatts"], ["{} kWh", "{} kilowatt hours"], ["{} hours", "{} hrs"], ["{}%", "{} percent"],
    ["${}", "{} dollars"], ["€{}", "{} euros", "EUR {}", "{} €"], ["£{}", "{} GBP"], ["{} °C", "{} degrees Celsius"],
    ["{} °F", "{} degrees Fahrenheit"],
]  # fmt: skip


def digits(number, style):
    return f"{number:,}".translate(str.maketrans({",": style}))


def spell(data, bound, sign, number, scale, unit):
    pick = lambda spellings: data.draw(st.sampled_from(spellings))  # noqa: E731
    amount = digits(number, pick(["", ",", " ", "'"])) + pick(scale)
    return pick(bound) + pick(unit).format(pick(["-", "−"]) * (sign < 0) + amount)


def verdicts(given, wanted):
    """What the default judge, a field, and grounding each make of the two."""
    words, evidence = Source(f"It is old. The figure for the plant was {wanted} last time.").look_up(
        Words(f"The figure for the plant was {given} last time.")
    )
    return {
        match(f"It is {given}.", [wanted]).correct,
        same_value(given, wanted, "total", Judge()),
        all(conflict_signals(words, evidence).values()),
        not differ(given, wanted),
    }


@settings(max_examples=300)
@given(st.data(), st.sampled_from(BOUNDS), st.sampled_from([1, -1]), st.integers(1, 99_999), st.sampled_from(SCALES))
def test_an_amount_equals_its_spellings_and_differs_from_each_change(data, bounds, sign, number, scale):
    unit = data.draw(st.sampled_from(UNITS))
    parts = {
        "bound": data.draw(st.sampled_from([[""], *bounds])),
        "sign": sign,
        "number": number,
        "scale": scale,
        "unit": unit,
    }
    assert verdicts(spell(data, **parts), spell(data, **parts)) == {True}
    changes = [
        {"sign": -sign},
        {"number": number + 1},
        {"scale": data.draw(st.sampled_from([other for other in SCALES if other != scale]))},
        {"unit": data.draw(st.sampled_from([other for other in UNITS if other != unit]))},
        *({"bound": other} for other in bounds if parts["bound"] not in ([""], other)),
    ]
    for change in changes:
        assert verdicts(spell(data, **parts | change), spell(data, **parts)) == {False}


@given(st.integers(0, 23), st.integers(0, 59), st.data())
def test_a_time_equals_its_spellings_and_differs_from_the_other_half_of_the_day(hour, minute, data):
    def spellings(hour):
        half = "ap"[hour // 12]
        clock = f"{(hour - 1) % 12 + 1}:{minute:02}"
        return st.sampled_from(
            [f"{clock} {half}m", f"{clock} {half.upper()}M", f"{clock} {half}.m.", f"{clock}{half}m"]
        )

    for wanted in (data.draw(spellings(hour)), f"{hour:02}:{minute:02}", f"{hour:02}:{minute:02}:00"):
        assert verdicts(data.draw(spellings(hour)), wanted) == {True}
    assert verdicts(data.draw(spellings((hour + 12) % 24)), data.draw(spellings(hour))) == {False}


@given(st.text("019 .,:-+/()$€%<>=amkMbT\n", max_size=14), st.text("019 .,:-$%<mk", max_size=8))
def test_any_text_equals_itself_and_gets_the_same_verdict_either_way(one, other):
    assert compare_texts(one, one) is True
    assert not differ(one, one)
    assert (compare_texts(one, other) is True) == (compare_texts(other, one) is True)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("$40", "40 dollars"), ("4:30 PM", "16:30"), ("forty-two", "42"), ("The Beatles", "beatles."), ("U.S.", "US"),
        ("A, B", "B and A"), ("part-time", "Part time"), ("March 3, 1985", "3 March 1985"), ("A>B", "B < A"),
        ("SELECT T1.a FROM t AS T1 WHERE 3 < b", "select a from t where b > 3;"),
    ],
)  # fmt: skip
def test_two_spellings_have_one_canonical_form(one, other):
    assert canonical(one) == canonical(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("age > 30", "age < 30"), ("$40", "€40"), ("A, B, D", "B, D"), ("AB-", "AB"), ("a+b", "a-b"), ("x*y", "x/y"),
        ("50%", "50"), ("1:3", "3:1"), ("120/80", "150/100"), ("A>B", "A=B"), ("11 am", "11 pm"),
        ("Option A", "option"),        ("a.b@example.com", "ab@example.com"), ("version 3.1", "version 3.10"),
    ],
)  # fmt: skip
def test_the_canonical_form_keeps_what_changes_the_meaning(one, other):
    assert canonical(one) != canonical(other)


@pytest.mark.parametrize(
    ("given", "wanted", "same"),
    [
        ("select a from t where y < 2 and x > 1", "SELECT a FROM t WHERE x > 1 AND y < 2", True),
        (
            "Use this:\n```sql\nSELECT count(*) AS n FROM t ORDER BY n\n```",
            "SELECT count(*) FROM t ORDER BY count(*)",
            True,
        ),
        ("SELECT a FROM t WHERE x = 1 OR y = 2", "SELECT a FROM t WHERE x = 1 AND y = 2", False),
        ("SELECT a FROM t WHERE x IS NOT NULL", "SELECT a FROM t WHERE x IS NULL", False),
        ("SELECT a FROM t WHERE b = 'USA'", "SELECT a FROM t WHERE b = 'UK'", False),
        ("SELECT a FROM t WHERE x >= 4", "SELECT a FROM t WHERE x > 3", None),
        ("SELECT a FROM t WHERE x = '1'", "SELECT a FROM t WHERE x = 1", None),
        ("SELECT b.x FROM t a JOIN t b ON a.p = b.q", "SELECT a.x FROM t a JOIN t b ON a.p = b.q", None),
        ("SELECT a FROM t; DROP TABLE t", "SELECT a FROM t", None),
        ("def f(x):\n  return x + 1  # add", "def f(x):\n    return x+1", True),
        ("sorted(xs, reverse=False)", "sorted(xs, reverse=True)", False),
        ("xs.sort()", "sorted(xs)", None),
        ("[3, 2, 1]", "[1, 2, 3]", False),
        ("delete_order(order=1)", "refund(order=1)", False),
        ("My verdict is [[A>B]].", "A>B", True),
    ],
)
def test_code_is_compared_by_its_form(given, wanted, same):
    assert compare_code(given, wanted) is same
    assert match(given, [wanted]).correct is same
