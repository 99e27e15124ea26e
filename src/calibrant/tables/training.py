"""Rewarding Doubt: training runs, and the confidence that the trained model states."""

from calibrant.tables.answers import ANSWERS, EXAMPLES, SCORES
from calibrant.tables.calibration import ARRIVALS
from calibrant.tables.table import FLAG, INTEGER, NUMBER, TEXT, TIME, Column, Table

VALIDATED = (
    Column("validation_auroc", NUMBER, "Of the stated confidence, on validation rows taken from the training split."),
    Column("validation_ece", NUMBER, "Likewise."),
    Column("validation_brier", NUMBER, "Likewise. The checkpoint with the least is chosen."),
    Column("commonest_share", NUMBER, "The share of those rows on which it states its commonest number."),
)
RUN = Column("run", INTEGER, "The experiment's training runs: 1, 2, 3 and so on.", True)

PPO_RUNS = Table(
    "ppo_runs",
    "One row per finished run of `calibrant train`, with the figures of its chosen checkpoint.",
    inputs=(EXAMPLES, ANSWERS, ARRIVALS),
    key=("run",),
    own_columns=(
        RUN,
        Column("finished_at", TIME, "When it finished.", True),
        Column("in_use", FLAG, "Whether it gives `rewarding_doubt`, as the one that was last asked for does.", True),
        Column("objective", TEXT, "`ppo` or `exact`.", True),
        Column("seed", INTEGER, "Its seed.", True),
        Column("model_name", TEXT, "The base model's name under `models`.", True),
        Column("model", TEXT, "Its Hugging Face name or folder.", True),
        Column("revision", TEXT, "Its revision."),
        Column("settings", TEXT, "All of the job's settings, as JSON.", True),
        Column("adapter_path", TEXT, "The folder of the PEFT adapter, within the warehouse.", True),
        Column("device", TEXT, "What it ran on, such as `cpu` or `cuda:0`.", True),
        Column("training_rows", INTEGER, "The answers that it learnt from.", True),
        Column("validation_rows", INTEGER, "Those that chose the checkpoint.", True),
        Column("steps", INTEGER, "Batches in all.", True),
        Column("best_step", INTEGER, "The step of the chosen checkpoint. 0 is the untrained model.", True),
        *VALIDATED,
    ),
)

PPO_STEPS = Table(
    "ppo_steps",
    "One row per batch of a training run, averaged over its passes. Validation comes twice an epoch.",
    inputs=(PPO_RUNS,),
    key=("run", "step"),
    own_columns=(
        RUN,
        Column("step", INTEGER, "From 1. Step 0 has the untrained model's validation.", True),
        Column("epoch", INTEGER, "From 1."),
        Column("reward", NUMBER, "The policy's expected reward on the batch."),
        Column("kl", NUMBER, "Its KL divergence from the base model, over the actions."),
        Column("entropy", NUMBER, "Its entropy, in nats."),
        Column("malformed_share", NUMBER, "Its chance of stating no number."),
        Column("clip_share", NUMBER, "The share of PPO's ratios that were clipped. Null for the exact objective."),
        Column("value_loss", NUMBER, "The value head's clipped loss, likewise."),
        *VALIDATED,
    ),
)

DOUBT_SCORES = Table(
    "doubt_scores",
    "One row per answer and form of `rewarding_doubt`, once there is an adapter. The view `scores` has these too.",
    inputs=(EXAMPLES, ANSWERS),
    follows=(PPO_RUNS,),
    key=SCORES.key,
    own_columns=SCORES.own_columns,
)
