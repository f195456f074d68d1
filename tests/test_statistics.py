"""The report's statistics, against values worked by hand and against simulated scores."""

import intervals
import numpy as np
import pytest
from pytest import approx

from mbsac.experiments import statistics
from mbsac.experiments.curves import Curves, normalised_finals


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    tasks = [np.array([100.0, 1, 2, 3]), np.array([4.0, 5, 6, -50])]
    assert statistics.interquartile_mean(tasks).value == approx((2 + 3 + 4 + 5) / 4)
    # Of five scores, three quarters of the second and the fourth lie in the middle half.
    five = [np.array([0.0, 1, 2, 7, 100])]
    assert statistics.interquartile_mean(five).value == approx((0.75 + 2 + 0.75 * 7) / 2.5)


def test_a_task_with_more_seeds_does_not_weigh_more():
    assert statistics.interquartile_mean([np.zeros(9), np.ones(3)]).value == approx(0.5)


def test_the_probability_of_improvement_counts_pairs_within_each_task():
    ours = [np.array([1, 2, 3]), np.array([10, 10, 10])]
    theirs = [np.array([0, 2, 4]), np.array([5, 5, 5])]
    estimate = statistics.probability_of_improvement(ours, theirs)
    assert estimate.value == approx(((1 + 1.5 + 2) / 9 + 1) / 2)


def test_three_wins_out_of_three_are_no_certainty():
    estimate = statistics.probability_of_improvement([np.array([4, 5, 6])], [np.array([1, 2, 3])])
    assert (estimate.value, estimate.high) == (1, 1) and 0.4 < estimate.low < 0.6


def test_the_interval_of_a_mean():
    # Each end of the range has 1 in 27 resamples. It is stretched by sqrt(3/2) * 4.303 / 1.960.
    assert statistics.mean(np.array([1.0, 2, 3])) == approx((2, 2 - 2.6887, 2 + 2.6887), abs=1e-3)
    assert statistics.mean(np.array([5.0, 5, 5])) == (5, 5, 5)
    assert np.isnan(statistics.mean(np.array([1.0, 2]))[1:]).all()


def test_the_first_step_at_a_level():
    steps, curve = np.array([10, 20, 30, 40]), np.array([1, 5, 3, 6])
    assert [statistics.first_step_at(steps, curve, level) for level in (5, 5.5, 7)] == [
        20,
        40,
        None,
    ]


def test_scores_run_from_the_lowest_evaluation_to_the_best_final_mean():
    def curves(*returns):
        return Curves([0, 1], np.array([1, 2]), np.array(returns), np.zeros((2, 2)))

    both = {"a": curves([-10, 0], [0, 10]), "b": curves([0, 20], [0, 40])}
    scores = normalised_finals({"task": both, "partial": {"a": both["a"]}}, ["a", "b"])
    assert np.array([scores["a"], scores["b"]]) == approx(np.array([[[0.25, 0.5]], [[0.75, 1.25]]]))


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_intervals_hold_the_truth_about_as_often_as_stated(seeds):
    assert intervals.coverage("normal", seeds, 300) == approx([0.95] * 3, abs=0.04)
