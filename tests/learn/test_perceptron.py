import numpy as np
from sklearn.metrics import roc_auc_score

from pylorus.learn.perceptron import Perceptron


def test_fusion_beats_each_value_alone_and_bears_gaps():
    rng = np.random.default_rng(0)
    positive = rng.random(1200) < 0.15
    values = (rng.normal(size=(1200, 5)) + positive[:, None]) * [1, 1, 300, 0.01, 0.01]
    values[::7, 1] = np.nan
    fusion = Perceptron.fit(values[:200], positive[:200], seed=0)
    fused = roc_auc_score(positive[200:], fusion.probabilities(values[200:])[:, 1])
    assert fused > 0.88 > roc_auc_score(positive[200:], values[200:, 0]) + 0.08
    assert np.isnan(fusion.probabilities(np.full((1, 5), np.nan))).all()


def test_a_value_unknown_in_training_has_no_say():
    values = np.column_stack([np.arange(8.0), np.full(8, np.nan)])
    fusion = Perceptron.fit(values, np.arange(8) > 3, seed=0)
    low, high, other = fusion.probabilities(np.array([[0, 0], [7, 0], [7, 99]]))[:, 1]
    assert low < 0.5 < high == other
