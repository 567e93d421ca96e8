"""The surrogate protocol, tested with an implementation that shares no code with the Gaussian process."""

import numpy as np
import pytest
from sklearn.linear_model import BayesianRidge

from fewfit import ActiveLearner
from fewfit.active.surrogates import IdentityWarp, JointPosterior, Posterior, PredictiveDistribution
from fewfit.active.surrogates.gaussian_process import GaussianProcessSurrogate

NOISE = 0.01
X = np.random.default_rng(0).normal(size=(60, 3))
y = X @ [1, -2, 0.5] + np.random.default_rng(1).normal(0, NOISE**0.5, 60)


class LinearPosterior(Posterior):
    """Bayesian linear regression with a standard normal prior on the weights."""

    def __init__(self, X, y):
        self.X, self.y = X, y
        self.covariance = np.linalg.inv(np.eye(X.shape[1]) + X.T @ X / NOISE)
        self.weights = self.covariance @ X.T @ y / NOISE

    def predict_marginals(self, X):
        return self.predict_joint(X)[0]

    def predict_joint(self, X, exploration=0.0):
        factors = (X @ np.linalg.cholesky(self.covariance)).T
        variance = (factors**2).sum(axis=0)
        marginals = PredictiveDistribution(X @ self.weights, np.sqrt(variance + NOISE), IdentityWarp())
        return marginals, JointPosterior(variance, NOISE, factors)

    def predict_leave_one_out(self):
        complement = 1 - ((self.X @ self.covariance) * self.X).sum(axis=1) / NOISE
        residuals = (self.y - self.X @ self.weights) / complement
        return PredictiveDistribution(self.y - residuals, np.sqrt(NOISE / complement), IdentityWarp())

    def predict_bootstrap(self, X, samples):
        return np.array([X @ LinearPosterior(self.X[rows], self.y[rows]).weights for rows in samples])


class LinearSurrogate:
    def fit_posterior(self, X, observations):
        return LinearPosterior(X, observations.values)


@pytest.fixture
def forbid_gaussian_process(monkeypatch):
    monkeypatch.setattr(GaussianProcessSurrogate, "fit_posterior", lambda *_: pytest.fail("GP was fitted"))


@pytest.mark.usefixtures("forbid_gaussian_process")
def test_auto_reduces_variance_of_custom_surrogate():
    learner = ActiveLearner(X, model=LinearSurrogate(), scale=False)
    for _ in range(6):
        available = np.flatnonzero(learner.pool.available)
        posterior = LinearPosterior(X[learner.pool.labelled], learner.pool.y)
        covariance = X[available] @ posterior.covariance @ X[available].T
        variance = covariance.diagonal() + NOISE
        expected = ((covariance**2).sum(axis=0) - covariance.diagonal() ** 2) / variance + variance
        scores = learner.scores[available]
        np.testing.assert_allclose(scores / scores.max(), expected / expected.max(), rtol=1e-3)
        assert learner.ask() == [available[expected.argmax()]]
        learner.run(y, len(learner.labelled) + 1)


@pytest.mark.usefixtures("forbid_gaussian_process")
def test_custom_surrogate_drives_optimization_and_diagnostics():
    learner = ActiveLearner(X, model=LinearSurrogate(), scale=False, goal="max")
    assert y.argmax() in learner.run(y, 6)
    rows = learner.run(y, 12)
    np.testing.assert_allclose(learner.predict(X), X @ LinearPosterior(X[rows], y[rows]).weights)
    assert learner.best(1).index[0] == y.argmax()
    assert learner.chance_better_remains() < 0.05
    assert pytest.approx(learner.estimated_noise(), rel=0.01) == NOISE**0.5
    assert learner.estimated_noise() < learner.forecast(10) < learner.estimated_error()
    assert learner.cross_validate().eval("abs(measured - prediction)").max() < 0.5
    assert learner.explain().factors["factor"].tolist() == [1, 0, 2]
    assert learner.suspects == []


@pytest.mark.usefixtures("forbid_gaussian_process")
@pytest.mark.parametrize("strategy", ["igs", "qbc", "emcm"])
def test_custom_surrogate_serves_paper_strategies(strategy):
    learner = ActiveLearner(X, strategy, LinearSurrogate(), scale=False)
    learner.run(y, 12)
    assert np.abs(learner.predict() - y).max() < 0.5


def test_auto_with_plain_regressor_queries_with_gaussian_process():
    learner, default = ActiveLearner(X, model=BayesianRidge()), ActiveLearner(X)
    assert learner.run(y**2, 8) == default.run(y**2, 8)
    assert not np.allclose(learner.predict(), default.predict())


@pytest.mark.parametrize("model", [LinearSurrogate, BayesianRidge, object()])
def test_learner_rejects_invalid_model(model):
    with pytest.raises(TypeError, match="model must be a Surrogate"):
        ActiveLearner(X, model=model)
