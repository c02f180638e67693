"""Exact Shapley values of a forest's output, by path-dependent TreeSHAP (Lundberg et al. 2020)."""

import numpy as np
import treelite


class TreeShapExplainer:
    """Attributes the difference between a forest's output and its `baseline` to the features.

    Each leaf is one interval per feature. A feature that is absent from a coalition falls in its interval with a
    probability equal to the cover: the fraction of training weight that followed the leaf's splits on that feature.
    """

    def __init__(self, checkpoint: bytes) -> None:
        model = treelite.Model.deserialize_bytes(checkpoint)
        trees = [_extract_leaves(model.get_tree_accessor(index), model.num_feature) for index in range(model.num_tree)]
        values, self._lower_bounds, self._upper_bounds, self._covers = map(np.concatenate, zip(*trees, strict=True))
        self._values = values / model.num_tree
        self.baseline = float(self._values @ self._covers.prod(axis=1))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Return the Shapley value of each of `features`."""
        gains = ((self._lower_bounds < features) & (features <= self._upper_bounds)) - self._covers
        shapley_values = np.zeros(len(features))
        # The sum over all coalitions is the integral of a polynomial, for which Gauss-Legendre quadrature is exact.
        for point, weight in zip(*np.polynomial.legendre.leggauss((len(features) + 1) // 2), strict=True):
            probabilities = self._covers + gains * (point + 1) / 2
            shapley_values += weight / 2 * (self._values * probabilities.prod(axis=1)) @ (gains / probabilities)
        return shapley_values


def _extract_leaves(tree: treelite.model.TreeAccessor, feature_count: int) -> tuple[np.ndarray, ...]:
    """Return the leaves' values, and their lower bounds, upper bounds and covers as `[leaf_count, feature_count]`."""
    fields = ("cleft", "cright", "split_index", "threshold", "sum_hess", "leaf_value")
    left, right, features, thresholds, weights, values = map(tree.get_field, fields)
    lower_bounds, upper_bounds, covers = (np.full((len(left), feature_count), fill) for fill in (-np.inf, np.inf, 1.0))
    parents = np.array([0])
    while len(parents := parents[left[parents] >= 0]):  # one tree level per iteration
        for children, bounds in ((left[parents], upper_bounds), (right[parents], lower_bounds)):
            for table in (lower_bounds, upper_bounds, covers):
                table[children] = table[parents]
            bounds[children, features[parents]] = thresholds[parents]
            covers[children, features[parents]] *= weights[children] / weights[parents]
        parents = np.concatenate([left[parents], right[parents]])
    is_leaf = left < 0
    return tuple(table[is_leaf] for table in (values, lower_bounds, upper_bounds, covers))
