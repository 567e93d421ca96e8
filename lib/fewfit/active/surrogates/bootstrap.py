"""Surrogate adapters for scikit-learn estimators and the paper's ridge, with bootstrap uncertainty."""

from functools import cached_property
from inspect import signature
from typing import Any, Protocol

import numpy as np
lazy from sklearn.base import clone

from fewfit._arrays import FloatArray, IntArray
from fewfit._compiled import compile_exact, generate_uniform
from fewfit.active.ridge import PaperRidge, fit_ridge, predict_ridge
from fewfit.active.surrogates import IdentityWarp, Inputs, JointPosterior, Posterior, PredictiveDistribution
from fewfit.observations import ObservationArray

BOOTSTRAP_COUNT = 24  # refits behind an uncertainty estimate


class Regressor(Protocol):
    def fit(self, X: Any, y: Any) -> Any: ...

    def predict(self, X: Any) -> Any: ...


@compile_exact
def _fill_samples(seed: int, samples: IntArray) -> None:
    sample_count, k = samples.shape
    for b in range(sample_count):
        for m in range(k):
            samples[b, m] = int(k * generate_uniform(seed, (k << 32) + b * k + m))


def draw_bootstrap_samples(sample_count: int, k: int, seed: int) -> IntArray:
    """Draw rows of k indices below k, with replacement. They depend only on `seed` and k."""
    samples = np.empty((sample_count, k), np.intp)
    _fill_samples(seed, samples)
    return samples


class BootstrapSurrogate:
    """Adapts any regressor. Only clones of `regressor` are fitted."""

    def __init__(self, regressor: Regressor, seed: int = 0) -> None:
        self.regressor, self.seed = regressor, seed

    @property
    def uses_raw_table(self) -> bool:
        """Whether this is a Pipeline that starts with a ColumnTransformer, and so needs the raw table."""
        return hasattr(_get_pipeline_step(self.regressor, 0), "transformers")

    def fit_posterior(self, X: Inputs, observations: ObservationArray) -> Posterior:
        return BootstrapPosterior(self, X, observations)

    def fit_regressor(self, X: Inputs, y: FloatArray) -> Any:
        regressor = clone(self._seeded_regressor, safe=False)
        regressor.fit(X.copy(), y.copy())
        return regressor

    def predict_mean(self, fitted: Any, X: Inputs) -> FloatArray:
        predictions = np.array(fitted.predict(_to_read_only(X)), dtype=float).reshape(-1)
        if len(predictions) != len(X) or not np.isfinite(predictions).all():
            raise ValueError(
                f"{type(fitted).__name__}.predict must return {len(X)} finite values; got "
                f"{np.isfinite(predictions).sum()} finite of {len(predictions)}."
            )
        return predictions

    def predict_native_std(self, fitted: Any, X: Inputs) -> FloatArray | None:
        """The regressor's predictive standard deviation, or None if `predict` has no `return_std`."""
        if "return_std" not in signature(_get_pipeline_step(fitted, -1).predict).parameters:
            return None
        return np.array(fitted.predict(_to_read_only(X), return_std=True)[1], dtype=float).reshape(-1)

    def predict_bootstrap(self, X_train: Inputs, y: FloatArray, samples: IntArray, X: Inputs) -> FloatArray:
        members = (self.fit_regressor(X_train.take(rows, axis=0), y[rows]) for rows in samples)
        return np.array([self.predict_mean(member, X) for member in members])

    @cached_property
    def _seeded_regressor(self) -> Regressor:
        """A clone in which every `random_state` of None is derived from `seed`."""
        regressor = clone(self.regressor, safe=False)
        if hasattr(regressor, "get_params") and hasattr(regressor, "set_params"):
            parameters = regressor.get_params().items()
            unseeded = [name for name, value in parameters if name.endswith("random_state") and value is None]
            regressor.set_params(**dict.fromkeys(unseeded, self.seed % 2**31))
        return regressor


class RidgeSurrogate(BootstrapSurrogate):
    """Calls the ridge kernels directly, because cloning and validation would cost more than a fit."""

    regressor: PaperRidge

    def fit_regressor(self, X: FloatArray, y: FloatArray) -> FloatArray:
        return fit_ridge(X, y, np.arange(len(y))[None], self.regressor.penalty)

    def predict_mean(self, fitted: FloatArray, X: FloatArray) -> FloatArray:
        return predict_ridge(X, fitted)[0]

    def predict_native_std(self, fitted: FloatArray, X: FloatArray) -> None:
        return None

    def predict_bootstrap(
        self, X_train: FloatArray, y: FloatArray, samples: IntArray, X: FloatArray
    ) -> FloatArray:
        return predict_ridge(X, fit_ridge(X_train, y, samples, self.regressor.penalty))


class BootstrapPosterior(Posterior):
    """A regressor fitted to y - `offset(X)`. It treats a censoring limit as the observed value."""

    def __init__(
        self, surrogate: BootstrapSurrogate, X: Inputs, labels: ObservationArray, offset: Any = None
    ) -> None:
        self._surrogate, self._X, self._y, self._offset = surrogate, X, labels.values, offset
        self._residuals = self._y - offset(X) if offset else self._y
        self._fitted = surrogate.fit_regressor(X, self._residuals)
        self._warp = IdentityWarp(labels.target.bounds)

    def _add_offset(self, predictions: FloatArray, X: Inputs) -> FloatArray:
        return predictions + self._offset(X) if self._offset else predictions

    def predict_marginals(self, X: Inputs) -> PredictiveDistribution:
        mean = self._add_offset(self._surrogate.predict_mean(self._fitted, X), X)
        return PredictiveDistribution(mean, self.predict_std(X), self._warp)

    def predict_joint(
        self, X: Inputs, exploration: float = 0.0
    ) -> tuple[PredictiveDistribution, JointPosterior]:
        members = self.predict_bootstrap(X, self._samples)
        factors = (members - members.mean(axis=0)) / np.sqrt(BOOTSTRAP_COUNT)
        return self.predict_marginals(X), JointPosterior(members.var(axis=0), self._noise, factors)

    def predict_leave_one_out(self) -> PredictiveDistribution:
        std = np.full(len(self._y), self._noise**0.5)
        return PredictiveDistribution(self._out_of_bag_mean.filled(np.nan), std, self._warp)

    def predict_bootstrap(self, X: Inputs, samples: IntArray) -> FloatArray:
        return self._add_offset(self._surrogate.predict_bootstrap(self._X, self._residuals, samples, X), X)

    def compute_mean(self, marginals: PredictiveDistribution) -> FloatArray:
        return self._warp.inverse_transform(marginals.loc)

    def predict_mean(self, X: Inputs) -> FloatArray:
        return self._warp.inverse_transform(
            self._add_offset(self._surrogate.predict_mean(self._fitted, X), X)
        )

    def predict_std(self, X: Inputs) -> FloatArray:
        """The regressor's native value, or else that of the bootstrap variance plus the out-of-bag MSE."""
        if (native_std := self._surrogate.predict_native_std(self._fitted, X)) is not None:
            return native_std
        return np.sqrt(self.predict_bootstrap(X, self._samples).var(axis=0) + self._noise)

    @cached_property
    def _samples(self) -> IntArray:
        return draw_bootstrap_samples(BOOTSTRAP_COUNT, len(self._y), self._surrogate.seed)

    @cached_property
    def _out_of_bag_mean(self) -> np.ma.MaskedArray:
        in_bag = np.zeros(self._samples.shape, bool)
        np.put_along_axis(in_bag, self._samples, True, axis=1)
        return np.ma.masked_array(self.predict_bootstrap(self._X, self._samples), in_bag).mean(axis=0)

    @cached_property
    def _noise(self) -> float:
        squared_errors = ((self._out_of_bag_mean - self._y) ** 2).compressed()
        return squared_errors.mean() if len(squared_errors) else np.inf


def _get_pipeline_step(regressor: Any, index: int) -> Any:
    """The first (0) or last (-1) step of a possibly nested Pipeline, or `regressor` itself."""
    while hasattr(regressor, "steps"):
        regressor = regressor.steps[index][1]
    return regressor


def _to_read_only(X: Inputs) -> Inputs:
    """A view that a step with `copy=False` cannot overwrite."""
    if isinstance(X, np.ndarray):
        X = X.view()
        X.flags.writeable = False
    return X
