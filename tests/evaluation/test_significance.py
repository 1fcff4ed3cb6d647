import numpy as np
import pytest
from scipy.stats import ttest_ind

from recbench.evaluation.significance import Estimate, from_interval, over_seeds, p_value


@pytest.mark.parametrize("seed", range(5))
def test_p_value_is_welchs(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.normal(0, 1, 3 + seed), rng.normal(1, 3, 5)
    expected = ttest_ind(first, second, equal_var=False).pvalue
    assert p_value(over_seeds(first), over_seeds(second)) == pytest.approx(expected)


def test_the_end_of_an_interval_is_just_significant():
    assert p_value(from_interval(5, 3, 7), Estimate(7, 0)) == pytest.approx(0.05)


def test_values_without_noise_differ_unless_equal():
    assert p_value(over_seeds([1, 1, 1]), over_seeds([1, 1, 1])) == 1
    assert p_value(over_seeds([1, 1, 1]), over_seeds([2, 2, 2])) == 0
