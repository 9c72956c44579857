import numpy as np

from opship.training.evaluation.comparison import confidence_interval
from opship.training.evaluation.results import Results


def accuracy_of(right):
    without = [{"accuracy": np.delete(right, slice(fold, None, 20)).mean()} for fold in range(20)]
    return Results(metrics={"accuracy": right.mean()}, without_each_fold=without)


def test_the_interval_holds_the_true_difference_19_times_in_20_and_is_narrowed_by_pairing():
    random, intervals = np.random.default_rng(0), []
    for _ in range(400):
        ease = random.random(1000)
        intervals.append(confidence_interval(accuracy_of(ease < 0.8), accuracy_of(ease < 0.75), "accuracy"))
    low, high = np.array(intervals).T
    assert 0.92 <= np.mean((low <= 0.05) & (high >= 0.05)) <= 0.98
    assert np.mean(high - low) < 0.032  # Unpaired, it would be 0.073.
