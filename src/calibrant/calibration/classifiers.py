"""Fitted classifiers held as plain arrays, so that they can be saved and loaded without pickle."""

from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from calibrant.calibration.saved import Array, Saved

Floats = NDArray[np.float64]
Limits = tuple[float, float]
USUAL_LIMITS = (0.001, 0.999)
CLIPPED_SHARE = 0.01  # of a score's values at either end, whose logits would otherwise outweigh the rest
BATCH_SIZE = 2048  # rows that go through the trees together


def logit(probabilities: Floats, limits: Limits = USUAL_LIMITS) -> Floats:
    """Return the log-odds. Probabilities are first clipped away from 0 and 1, so that the result is finite."""
    clipped = np.clip(probabilities, *limits)
    return np.log(clipped) - np.log1p(-clipped)


def limits_for(scores: Floats) -> Limits:
    """Return where to clip a score that is a probability, so that its extreme values do not tie.

    Most of a large model's token probabilities may be above 0.9999, and still rank its answers.
    """
    inner = scores[(scores > 0) & (scores < 1)]
    if not len(inner):
        return USUAL_LIMITS
    low, high = np.quantile(inner, [CLIPPED_SHARE, 1 - CLIPPED_SHARE], method="nearest")
    # Half-way to the end, so that a score of exactly 0 or 1 stays apart from those.
    lowest, highest = max(low / 2, np.finfo(float).tiny), min((1 + high) / 2, np.nextafter(1, 0))
    return float(min(lowest, USUAL_LIMITS[0])), float(max(highest, USUAL_LIMITS[1]))


def log_losses(logits: Floats, correct: NDArray[np.bool_]) -> Floats:
    """Return each row's log loss, computed from its logit so that it cannot overflow."""
    return np.logaddexp(0, np.where(correct, -logits, logits))


def sigmoid(logits: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -logits))


class Linear(Saved):
    """A classifier whose logit is a linear function of the features."""

    kind: Literal["linear"] = "linear"
    weights: Array
    intercept: float

    def logits(self, features: Floats) -> Floats:
        return np.asarray(features @ self.weights + self.intercept)


class PiecewiseLinear(Saved):
    """A classifier on a single feature, whose logit is interpolated between the points (`knots`, `heights`)."""

    kind: Literal["curve"] = "curve"
    feature: int
    knots: Array
    heights: Array

    def logits(self, features: Floats) -> Floats:
        return np.asarray(np.interp(features[:, self.feature], self.knots, self.heights))


class Trees(Saved):
    """A random forest or gradient-boosted trees. The nodes of all trees are concatenated into one set of arrays.

    A leaf is its own left and right child, so every row can take `depth` steps, wherever its leaf is.
    """

    kind: Literal["trees"] = "trees"
    roots: Array  # the index of each tree's first node
    feature: Array
    threshold: Array
    children: Array  # shape (n_nodes, 2): left and right
    value: Array
    depth: int
    # Boosting adds the leaves' values to this logit. It is None for a forest, which averages probabilities instead.
    initial_logit: float | None

    @classmethod
    def from_forest(cls, forest: Any) -> "Trees":
        """Convert a fitted `RandomForestClassifier` or `ExtraTreesClassifier`."""
        trees = [estimator.tree_ for estimator in forest.estimators_]
        node_arrays = [
            (tree.feature, tree.threshold, tree.children_left, tree.children_right, tree.value[:, 0, 1])
            for tree in trees
        ]
        depth = max(tree.max_depth for tree in trees)
        return cls._concatenate(node_arrays, depth, initial_logit=None)

    @classmethod
    def from_boosting(cls, boosting: Any) -> "Trees":
        """Convert a fitted `HistGradientBoostingClassifier`."""
        # scikit-learn has no public view of these trees. A test checks that our predictions equal its own.
        trees = [predictor.nodes for (predictor,) in boosting._predictors]
        node_arrays = [
            (tree["feature_idx"], tree["num_threshold"], tree["left"], tree["right"], tree["value"]) for tree in trees
        ]
        depth = max(tree["depth"].max() for tree in trees)
        return cls._concatenate(node_arrays, depth, initial_logit=boosting._baseline_prediction.item())

    @classmethod
    def _concatenate(cls, trees: list[tuple[Any, ...]], depth: int, initial_logit: float | None) -> "Trees":
        """Join trees that are each given as arrays of (feature, threshold, left child, right child, value)."""
        feature, threshold, left, right, value = (np.concat(arrays) for arrays in zip(*trees, strict=True))
        sizes = [len(tree[0]) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        # A child's index is relative to its own tree, so it is shifted by where that tree starts.
        children = np.column_stack([left, right]).astype(int) + np.repeat(roots, sizes)[:, None]
        has_children = left[:, None] > 0  # a leaf's left child is -1 in a forest, and 0 in boosting
        children = np.where(has_children, children, np.arange(len(left))[:, None])
        return cls(
            roots=roots,
            feature=feature.clip(min=0).astype(np.int32),  # a forest's leaves have a negative feature index
            threshold=threshold,
            children=children.astype(np.int32),
            value=value,
            depth=int(depth),
            initial_logit=initial_logit,
        )

    def logits(self, features: Floats) -> Floats:
        # The trees were grown on this, so their thresholds assume it.
        single_precision = features.astype(np.float32, "C")
        batches = np.split(single_precision, range(BATCH_SIZE, len(features), BATCH_SIZE))
        sums: Floats = np.concat([self._leaf_values(batch).sum(axis=1) for batch in batches])
        if self.initial_logit is None:
            return logit(sums / len(self.roots))
        return sums + self.initial_logit

    def _leaf_values(self, features: NDArray[Any]) -> Floats:
        """Return the value of the leaf that each row reaches in each tree, of shape (n_rows, n_trees)."""
        nodes = np.tile(self.roots, (len(features), 1))
        row_starts = features.shape[1] * np.arange(len(features))[:, None]
        for _ in range(self.depth):  # `take` on flat arrays is twice as quick as indexing by row and column
            goes_right = features.take(row_starts + self.feature.take(nodes)) > self.threshold.take(nodes)
            nodes = self.children.take(2 * nodes + goes_right).astype(np.intp)
        return np.asarray(self.value.take(nodes))


Classifier = Annotated[Linear | PiecewiseLinear | Trees, Field(discriminator="kind")]


class Blend(Saved):
    """A weighted sum of classifiers' logits."""

    classifiers: dict[str, Classifier]
    weights: dict[str, float]
    intercept: float

    def logits(self, features: Floats) -> Floats:
        total = np.full(len(features), self.intercept)
        for name, classifier in self.classifiers.items():
            total = total + self.weights[name] * classifier.logits(features)
        return total
