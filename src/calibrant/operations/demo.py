"""Questions whose answers ship with Calibrant, so that the demo downloads no dataset."""

import json
import random
from importlib.resources import files
from typing import Any

import polars as pl

from calibrant.judging.candidates import read_places

PRODUCTS = 150
BRIEFINGS, MISTAKE_SHARE = 120, 0.15
BRIEFING = (
    "{name} is a country in {continent}. Its capital is {capital}. It covers {area:,} square kilometres. "
    "It has a population of {population:,}. Its currency is the {currency}."
)
# For each fact, the ways in which an answer words it, and last a denial of it.
SENTENCES = {
    "continent": [
        "{name} lies in {continent}.",
        "You will find {name} in {continent}.",
        "{name} is not in {continent}.",
    ],
    "capital": ["The capital is {capital}.", "It is governed from {capital}.", "Its capital is not {capital}."],
    "population": ["Its population is {population:,}.", "{population:,} people live there.", "Nobody lives there."],
    "currency": ["The currency is the {currency}.", "People pay with the {currency}.", "It has no currency."],
}


def fact_questions() -> pl.DataFrame:
    capitals = read_places("countries.csv").select("name", "capital").drop_nulls().rows()
    elements = pl.read_csv((files("calibrant.operations") / "scaffold/elements.csv").read_bytes()).rows()
    factors = random.Random(0).sample([(a, b) for a in range(2, 40) for b in range(2, 20)], PRODUCTS)
    rows = [
        *((f"Which city is the capital of {name}?", capital, "capitals") for name, capital in capitals),
        *((f"What is the chemical symbol for {name}?", symbol, "symbols") for name, symbol, _ in elements),
        *((f"What is the atomic number of {name}?", str(number), "atomic numbers") for name, _, number in elements),
        *((f"What is {a} times {b}?", str(a * b), "multiplication") for a, b in factors),
    ]
    return pl.DataFrame(rows, schema=["question", "gold", "category"], orient="row")


def grounded_answers() -> pl.DataFrame:
    """Return answers about a short briefing, made from templates. Each planted mistake is marked as a span."""
    draw = random.Random(0)
    countries = [country for country in read_places("countries.csv").to_dicts() if all(country.values())]
    rows = []
    for country in draw.sample(countries, BRIEFINGS):
        answer, spans = "", []
        for fact in SENTENCES:
            is_wrong = draw.random() < MISTAKE_SHARE
            sentence = _sentence(fact, country, countries if is_wrong else None, draw)
            if is_wrong:
                spans.append({"start": len(answer), "end": len(answer) + len(sentence)})
            answer += f"{sentence} "
        rows.append(
            (f"Tell me about {country['name']}.", BRIEFING.format(**country), answer.strip(), json.dumps(spans))
        )
    return pl.DataFrame(rows, schema=["question", "context", "answer", "spans"], orient="row")


def _sentence(fact: str, country: dict[str, Any], others: list[dict[str, Any]] | None, draw: random.Random) -> str:
    """Word a fact. Given `others`, get it wrong: deny it, or take it from one of them."""
    *wordings, denial = SENTENCES[fact]
    if not others:
        return draw.choice(wordings).format(**country)
    mistaken = draw.choice([other[fact] for other in others if other[fact] != country[fact]])
    return draw.choice([denial.format(**country), *(each.format(**{**country, fact: mistaken}) for each in wordings)])
