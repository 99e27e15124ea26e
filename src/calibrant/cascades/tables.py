"""The tables of cascades: their versions, and what each costs and saves."""

import polars as pl

from calibrant.tables import FLAG, INTEGER, NUMBER, TEXT, TEXTS, Table
from calibrant.tables.table import TIME, Column

CASCADE_NAME = Column("cascade_name", TEXT, "Its name under `cascades`. Its `experiment` is its first stage.", True)

CASCADE_VERSIONS = Table(
    "cascade_versions",
    "One row per fitted version of a cascade's policy.",
    key=("cascade_name", "version"),
    own_columns=(
        CASCADE_NAME,
        Column("version", INTEGER, "The version's number, from 1.", True),
        Column("fitted_at", TIME, "When it was fitted.", True),
        Column("status", TEXT, "`champion`, `retired`, `rejected` by the gate, or `held` behind a pin.", True),
        Column("pinned", FLAG, "Whether `calibrant rollback` chose it, so that no challenger replaces it.", True),
        Column("reason", TEXT, "Why it has that status.", True),
        Column(
            "route", TEXTS, "The stages that it may ask, in order. A single one means that no cascade beats it.", True
        ),
        Column("labelled_rows", INTEGER, "The number of training questions that every stage has answered.", True),
        Column("data_fingerprint", TEXT, "A hash of those rows and of the settings.", True),
        Column("settings_fingerprint", TEXT, "A hash of the settings alone.", True),
        Column("saved_policy", TEXT, "The policy itself, as JSON.", True),
    ),
)

FRONTIER = pl.List(pl.Struct({"route": TEXTS, "accuracy": NUMBER, "cost": NUMBER}))

CASCADES = Table(
    "cascades",
    "One row per cascade, policy and split: how often it is right, and what it costs, with 95% intervals.",
    key=("cascade_name", "policy", "split"),
    own_columns=(
        CASCADE_NAME,
        Column("policy", TEXT, "`chosen`, or a stage's name for that stage alone.", True),
        Column("split", TEXT, "`train` rows chose the policy, and `test` rows only report.", True),
        Column("version", INTEGER, "The cascade's champion.", True),
        Column("n", INTEGER, "The number of labelled questions that every stage has answered.", True),
        Column("accuracy", NUMBER, "The share of them that it gets right. A refusal counts as wrong.", True),
        Column("accuracy_low", NUMBER, "The lower end of its interval, by a bootstrap over groups."),
        Column("accuracy_high", NUMBER, "The upper end of that interval."),
        Column("cost", NUMBER, "The mean cost of a question.", True),
        Column("cost_low", NUMBER, "The lower end of its interval."),
        Column("cost_high", NUMBER, "The upper end of that interval."),
        Column("best_stage", TEXT, "The stage that is right most often on the training rows.", True),
        Column("accuracy_loss", NUMBER, "That stage's accuracy less this policy's."),
        Column("accuracy_loss_low", NUMBER, "The lower end of its paired interval."),
        Column("accuracy_loss_high", NUMBER, "The upper end of that interval."),
        Column("max_accuracy_loss", NUMBER, "The loss that the cascade is allowed, unless it has a budget."),
        Column("max_cost", NUMBER, "Its budget for the mean question, if it has one."),
        Column("asked", pl.Map(TEXT, NUMBER), "The share of the questions that each stage is asked.", True),
        Column("frontier", FRONTIER, "On the `chosen` rows, the points of the view `cascade_frontier`."),
    ),
)
