"""The tables of Rewarding Doubt: training runs, and the confidence that the trained model states."""

from calibrant.tables.answers import SCORES
from calibrant.tables.table import FLAG, INTEGER, NUMBER, TEXT, TIME, Column, Table

VALIDATED = (
    Column("validation_auroc", NUMBER, "AUROC of the stated confidence, on validation rows from the training split."),
    Column("validation_ece", NUMBER, "ECE on the validation rows."),
    Column("validation_brier", NUMBER, "Brier score on the validation rows. It chooses the checkpoint."),
    Column("commonest_share", NUMBER, "The share of validation rows on which the model states its commonest number."),
)
RUN = Column("run", INTEGER, "The experiment's training runs: 1, 2, 3 and so on.", True)

PPO_RUNS = Table(
    "ppo_runs",
    "One row per finished run of `calibrant train`, with the figures of its chosen checkpoint.",
    key=("run",),
    own_columns=(
        RUN,
        Column("finished_at", TIME, "When it finished.", True),
        Column("in_use", FLAG, "Whether its adapter gives `rewarding_doubt`. That is the run last asked for.", True),
        Column("objective", TEXT, "`ppo` or `exact`.", True),
        Column("seed", INTEGER, "The random seed.", True),
        Column("model_name", TEXT, "The base model's name under `models`.", True),
        Column("model", TEXT, "Its Hugging Face name or folder.", True),
        Column("revision", TEXT, "Its revision."),
        Column("settings", TEXT, "All of the job's settings, as JSON.", True),
        Column("adapter_path", TEXT, "The folder of the PEFT adapter, within the warehouse.", True),
        Column("device", TEXT, "What it ran on, such as `cpu` or `cuda:0`.", True),
        Column("training_rows", INTEGER, "The number of answers that it was trained on.", True),
        Column("validation_rows", INTEGER, "The number of answers used to choose the checkpoint.", True),
        Column("steps", INTEGER, "The number of training steps.", True),
        Column("best_step", INTEGER, "The step of the chosen checkpoint. 0 is the untrained model.", True),
        *VALIDATED,
    ),
)

PPO_STEPS = Table(
    "ppo_steps",
    "One row per batch of a training run, averaged over its passes. Validation comes twice an epoch.",
    key=("run", "step"),
    own_columns=(
        RUN,
        Column("step", INTEGER, "From 1. Step 0 has the untrained model's validation.", True),
        Column("epoch", INTEGER, "The pass over the training rows, from 1."),
        Column("reward", NUMBER, "The policy's expected reward on the batch."),
        Column("kl", NUMBER, "Its KL divergence from the base model, over the actions."),
        Column("entropy", NUMBER, "Its entropy, in nats."),
        Column("malformed_share", NUMBER, "Its chance of stating no number."),
        Column("clip_share", NUMBER, "The share of PPO's ratios that were clipped. Null for the exact objective."),
        Column("value_loss", NUMBER, "The value head's clipped loss. Null for the exact objective."),
        *VALIDATED,
    ),
)

DOUBT_SCORES = Table(
    "doubt_scores",
    "One row per answer and form of `rewarding_doubt`, once there is an adapter. The view `scores` has these too.",
    key=SCORES.key,
    own_columns=SCORES.own_columns,
)

SCORE_TABLE = DOUBT_SCORES
