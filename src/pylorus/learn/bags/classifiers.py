"""Six classical classifiers, fitted by scikit-learn but kept as plain arrays.

Arrays open in any later release and run no code when loaded, which a pickled estimator cannot offer.
"""

from typing import Any, Literal, get_args

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from pylorus.engine.measures import Arrays
from pylorus.learn.linear import fit_logistic

Classifier = Literal["knn", "svm", "logistic", "forest", "adaboost", "tree"]
CLASSIFIERS = get_args(Classifier)
#: These are their training vectors, and are fitted to them again on use.
KEEP_VECTORS = ("knn", "svm")
_SMOOTHING = 0.02  # A unanimous vote is not certainty.


def fit_classifier(kind: str, values: np.ndarray, labels: np.ndarray, seed: int) -> Arrays:
    if kind in KEEP_VECTORS:
        return {"vectors": values.astype(np.float32), "labels": labels}
    if kind == "logistic":
        return vars(fit_logistic(values, labels))
    if kind == "adaboost":
        boosted = AdaBoostClassifier(random_state=seed).fit(values, labels)
        return _flatten(boosted.estimators_, boosted.estimator_weights_, hard=True)
    if kind == "forest":
        trees = RandomForestClassifier(random_state=seed).fit(values, labels).estimators_
    else:
        trees = [DecisionTreeClassifier(random_state=seed).fit(values, labels)]
    return _flatten(trees, np.ones(len(trees)))


def classifier_scores(kind: str, arrays: Arrays, values: np.ndarray) -> np.ndarray:
    """Cases x classes, on the scale of logits but uncalibrated."""
    values = values.astype(np.float32)
    if kind in ("svm", "logistic"):
        if kind == "svm":
            margins = SVC().fit(arrays["vectors"], arrays["labels"]).decision_function(values)
        else:
            margins = values @ arrays["weights"] + arrays["offsets"]
        margins = margins.reshape(len(values), -1).astype(float)
        margins = np.c_[0 * margins, margins] if margins.shape[1] == 1 else margins
        return margins - margins.mean(axis=1, keepdims=True)
    if kind == "knn":
        neighbours = KNeighborsClassifier(min(5, len(arrays["labels"])))
        shares = neighbours.fit(arrays["vectors"], arrays["labels"]).predict_proba(values)
    else:
        shares = tree_votes(arrays, values)
    logs = np.log(shares + _SMOOTHING)
    return logs - logs.mean(axis=1, keepdims=True)


def tree_votes(arrays: Arrays, values: np.ndarray) -> np.ndarray:
    """Each class's share of the trees' votes."""
    nodes = np.tile(arrays["roots"], (len(values), 1))
    for _ in range(int(arrays["depth"].max())):
        tested = np.take_along_axis(values, arrays["feature"][nodes], axis=1)
        nodes = arrays["children"][nodes, (tested > arrays["threshold"][nodes]).astype(int)]
    return arrays["votes"][nodes].sum(axis=1)


def _flatten(estimators: list[Any], weights: np.ndarray, hard: bool = False) -> Arrays:
    """All the trees' nodes in one table, in which a leaf is its own child."""
    trees = [estimator.tree_ for estimator in estimators]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.concatenate([np.c_[tree.children_left, tree.children_right] for tree in trees])
    own = np.arange(len(children))[:, None]
    votes = np.concatenate([tree.value[:, 0] for tree in trees])
    if hard:
        votes = np.eye(votes.shape[1])[votes.argmax(axis=1)]
    weights = weights[: len(trees)]
    return {
        "roots": roots,
        "depth": np.array([tree.max_depth for tree in trees]),
        "children": np.where(children < 0, own, children + np.repeat(roots, sizes)[:, None]),
        "feature": np.concatenate([np.maximum(tree.feature, 0) for tree in trees]),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "votes": votes * np.repeat(weights / weights.sum(), sizes)[:, None],
    }
