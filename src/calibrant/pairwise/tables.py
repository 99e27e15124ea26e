"""The table of a pairwise judge's figures."""

from calibrant.tables.table import INTEGER, NUMBER, TEXT, Column, Table

PAIRWISE = Table(
    "pairwise",
    "One row per figure of a judge that was asked in both orders. It is empty without `answer_swapped`.",
    key=("metric",),
    own_columns=(
        Column(
            "metric",
            TEXT,
            "[One of](actions.md#pairwise-judges) `consistency`, `position_bias`, `judged_win_rate` and `win_rate`.",
            True,
        ),
        Column("label", TEXT, "For a win rate, the label of the first response. A tie counts as half a win."),
        Column("value", NUMBER, "The figure."),
        Column("low", NUMBER, "The lower end of its 95% interval."),
        Column("high", NUMBER, "The upper end."),
        Column("n", INTEGER, "The pairs behind it or, for `win_rate`, the random labels.", True),
        Column("reason", TEXT, "Why it has no value."),
    ),
)
