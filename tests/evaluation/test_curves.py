import math

import pytest
from sklearn.metrics import auc

from recbench.evaluation.curves import area_weights, labels_to_reach

LABELS, SCORES = [0, 100, 200, 250], [0.6, 0.72, 0.7, 0.8]


def test_area_weights_a_short_last_step_by_its_labels():
    assert area_weights(LABELS) @ SCORES == pytest.approx(auc(LABELS, SCORES) / 250)
    assert math.isnan(area_weights([0])[0])


def test_labels_to_reach_counts_the_first_crossing():
    assert [labels_to_reach(LABELS, SCORES, target) for target in (0.5, 0.72, 0.8)] == [0, 100, 250]
    assert math.isnan(labels_to_reach(LABELS, SCORES, 0.81))
