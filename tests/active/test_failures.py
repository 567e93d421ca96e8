import numpy as np
import pytest

from fewfit import ActiveLearner


def run_with_failures(get_failure_mask, seed, **options):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(1000, 3))
    y = np.sin(3 * X[:, 0]) + X[:, 1] ** 2 + X[:, 0] * X[:, 2] + rng.normal(0, 0.05, 1000)
    failing, learner = get_failure_mask(X, rng), ActiveLearner(X, random_state=seed, **options)
    learner.run(np.where(failing, np.nan, y), 30)
    return learner, failing, np.sqrt(np.mean((learner.predict() - y)[~failing] ** 2))


def is_in_corner(X, rng):
    return X[:, 0] + X[:, 2] > 1.3


def test_failure_model_avoids_failing_region():
    runs = [run_with_failures(is_in_corner, seed) for seed in range(4)]
    assert np.mean([len(learner.skipped) for learner, *_ in runs]) <= 3.5  # random queries meet 10
    for learner, failing, error in runs:
        probability = learner.predict_failure()
        assert probability[failing].mean() > 2.5 * probability[~failing].mean()
        assert error < 0.1
        assert (probability[learner.skipped] == 1).all()
        assert (probability[learner.labelled] == 0).all()


def test_failure_model_escapes_region_around_first_query():
    learner = run_with_failures(lambda X, rng: ((X - 0.45) ** 2).sum(axis=1) < 0.13, 0)[0]
    assert len(learner.skipped) < 7


def test_optimization_leaves_failing_region_with_high_predictions():
    assert len(run_with_failures(lambda X, rng: X[:, 1] > 0.75, 0, goal="max")[0].skipped) < 12


@pytest.mark.slow
def test_failure_model_finds_no_region_for_random_failures():
    runs = [run_with_failures(lambda X, rng: rng.random(1000) < 0.26, seed) for seed in range(5)]
    clean = [run_with_failures(lambda X, rng: rng.random(1000) < 0, seed)[2] for seed in range(5)]
    assert np.median([error for *_, error in runs]) < 1.1 * np.median(clean)
    assert (
        np.median([np.ptp(learner.predict_failure()[learner.pool.available]) for learner, *_ in runs]) < 0.1
    )


def test_failure_model_infers_no_confident_region_from_one_failure():
    for seed in range(20):
        X = np.random.default_rng(seed).uniform(size=(200, 3))
        learner = ActiveLearner(X)
        learner.tell(range(5), X[:5, 0])
        learner.skip(5)
        assert learner.predict_failure()[6:].max() < 0.6


def test_run_handles_thousands_of_skipped_rows():
    X = np.random.default_rng(0).uniform(size=(30_000, 2))
    learner = ActiveLearner(X)
    learner.skip(np.flatnonzero(X[:, 0] > 0.5))
    assert len(learner.run(X[:, 1], 6)) == 6
