"""Questions whose answers ship with Calibrant, so that the demo downloads no dataset."""

import json
import random
from importlib.resources import files

import polars as pl

from calibrant.judging.candidates import read_places

PRODUCTS, BRIEFINGS = 150, 120
PASSAGE = "{name} is governed from {capital}. Its {population:,} people pay with the {currency}."
FIELDS = ("capital", "currency", "population")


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


def briefing_questions() -> pl.DataFrame:
    """Return briefings on three countries each, with a question about one of them and the record that answers it."""
    countries = [country for country in read_places("countries.csv").to_dicts() if all(country.values())]
    draw, rows = random.Random(0), []
    for country in draw.sample(countries, BRIEFINGS):
        briefed = [country, *draw.sample([other for other in countries if other is not country], 2)]
        draw.shuffle(briefed)
        context = " ".join(PASSAGE.format(**each) for each in briefed)
        gold = json.dumps({field: country[field] for field in FIELDS})
        rows.append((f"Describe {country['name']}.", context, gold))
    return pl.DataFrame(rows, schema=["question", "context", "gold"], orient="row")
