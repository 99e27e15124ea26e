"""One thin Dagster asset for each table."""

from calibrant.assets.answering import answers, examples, generations
from calibrant.assets.applying import ablations, confidences, metrics, thresholds, trained_scores
from calibrant.assets.calibrating import arrivals, calibrators, drift, embeddings, neighbor_features
from calibrant.assets.doubting import doubt_scores, ppo_runs, ppo_steps
from calibrant.assets.hedging import betas, hedge_lexicon, hedge_ratings, rewrites
from calibrant.assets.scoring import label_scores, scores

ASSETS = [
    examples,
    generations,
    answers,
    label_scores,
    scores,
    embeddings,
    arrivals,
    drift,
    neighbor_features,
    calibrators,
    trained_scores,
    confidences,
    thresholds,
    ablations,
    ppo_runs,
    ppo_steps,
    doubt_scores,
    hedge_ratings,
    hedge_lexicon,
    betas,
    rewrites,
    metrics,
]
