"""The adapter for scikit-activeml's pool strategies. Only this module imports that optional dependency."""

from copy import deepcopy
from inspect import signature
from typing import Any, Self

import numpy as np
from scipy.stats import norm
from skactiveml.base import ProbabilisticRegressor, SingleAnnotatorPoolQueryStrategy, SkactivemlClassifier
from skactiveml.classifier import SklearnClassifier
from skactiveml.regressor import SklearnRegressor
from sklearn.ensemble import BaggingClassifier, BaggingRegressor

from fewfit._arrays import FloatArray, IntArray
from fewfit.active.pool import Pool
from fewfit.active.strategies import Strategy
from fewfit.active.strategies.committee import COMMITTEE_SIZE
from fewfit.observations import ObservationArray, TargetSpec


class _SurrogateRegressor(ProbabilisticRegressor):
    """A surrogate as a regressor of scikit-activeml. It holds a function, which `clone` does not copy."""

    def __init__(self, fit_posterior: Any) -> None:
        super().__init__()
        self.fit_posterior = fit_posterior

    def fit(self, X: FloatArray, y: FloatArray) -> Self:
        self.posterior_ = self.fit_posterior(X, y)
        return self

    def predict(self, X: FloatArray, **options: bool) -> Any:
        return super().predict(X, **options) if any(options.values()) else self.posterior_.predict_mean(X)

    def predict_target_distribution(self, X: FloatArray) -> Any:
        return norm(self.posterior_.predict_mean(X), np.maximum(self.posterior_.predict_std(X), 1e-12))


class _SurrogateClassifier(SkactivemlClassifier):
    """A surrogate as a classifier of scikit-activeml, whose `classes` are 0, 1 and so on."""

    def __init__(self, fit_posterior: Any, classes: Any, random_state: int) -> None:
        super().__init__(classes=classes, random_state=random_state)
        self.fit_posterior = fit_posterior

    def fit(self, X: FloatArray, y: FloatArray) -> Self:
        self._validate_data(X, y)
        self.posterior_ = self.fit_posterior(X, y)
        return self

    def predict_proba(self, X: FloatArray) -> FloatArray:
        return self.posterior_.predict_proba(X) @ (self.posterior_.codes[:, None] == self.classes_)


class ActiveMLStrategy(Strategy):
    """Queries with a pool strategy of scikit-activeml, which builds each batch itself.

    Parameters
    ----------
    query_strategy : SingleAnnotatorPoolQueryStrategy
        Each query uses a copy, seeded by the learner if its `random_state` is None.
    **query_arguments
        Passed to its `query`. By default `reg` or `clf` is the learner's model, and `ensemble` bags it.
    """

    def __init__(self, query_strategy: Any, **query_arguments: Any) -> None:
        self.__name__ = type(query_strategy).__name__
        if not isinstance(query_strategy, SingleAnnotatorPoolQueryStrategy):
            raise TypeError(f"strategy must be a single-annotator pool strategy; got {self.__name__}.")
        self.query_strategy, self.query_arguments = query_strategy, query_arguments

    def score(self, pool: Pool) -> FloatArray:
        """The utilities of a batch of one row, with -inf for a row that has none."""
        utilities = self._query_rows(pool, 1)[1][0]
        return np.where(np.isnan(utilities), -np.inf, utilities)

    def select(self, pool: Pool, n: int) -> list[int]:
        rows = np.ravel(self._query_rows(pool, n)[0]).tolist()
        return list(dict.fromkeys(row for row in rows if pool.available[row]))

    def _query_rows(self, pool: Pool, n: int) -> tuple[IntArray, FloatArray]:
        if len(pool.fits) > 1:
            raise ValueError(f"{self.__name__} supports one target; got {len(pool.fits)}.")
        strategy, y = deepcopy(self.query_strategy), pool.values.copy()
        if strategy.random_state is None:
            strategy.random_state = int(pool.rng.integers(2**31))
        if pool.pending:
            y[pool.selected] = pool.fits[0].impute_labels(pool.selected)
        if pool.columns[0].target.is_class:  # positions in the sorted classes
            y[pool.selected] = (y[pool.selected, None] == pool.fits[0].posterior.codes).argmax(axis=1)
        arguments = {name: _create_model(name, pool) for name in self._list_missing_arguments()}
        arguments |= {"candidates": np.flatnonzero(pool.available), "batch_size": n, "return_utilities": True}
        return strategy.query(pool.X.copy(), y, **arguments, **self.query_arguments)

    def _list_missing_arguments(self) -> list[str]:
        """The required arguments of `query`. A wrapper has those of the strategy that it wraps."""
        parameters = signature(self.query_strategy.query).parameters.values()
        required = [p.name for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
        return [name for name in required if name not in ("X", "y", *self.query_arguments)]


def _create_model(argument: str, pool: Pool) -> Any:
    """Return the learner's model in the form that the `query` parameter named `argument` requires."""
    fit = pool.fits[0]
    is_class = fit.column.target.is_class
    if argument not in ("clf" if is_class else "reg", "ensemble") or pool.surrogates.uses_raw_table:
        raise ValueError(
            f"The learner's model cannot serve as the strategy's {argument!r}. Pass one, as in "
            f"fewfit.active.strategies.activeml.ActiveMLStrategy(strategy, {argument}=...)."
        )

    classes = range(len(fit.posterior.codes) if is_class else 0)
    target = TargetSpec(codes={index: index for index in classes}) if is_class else fit.column.target

    def fit_posterior(X: FloatArray, y: FloatArray) -> Any:
        X, y = X[~np.isnan(y)], y[~np.isnan(y)]
        observations = ObservationArray(y, np.zeros(len(y), np.int8), target)
        return pool.surrogates.prediction.fit_posterior(np.ascontiguousarray(X), observations)

    if is_class:
        classifier = _SurrogateClassifier(fit_posterior, list(classes), seed := pool.seed % 2**31)
        bagging = BaggingClassifier(classifier, COMMITTEE_SIZE, random_state=seed)
        return classifier if argument == "clf" else SklearnClassifier(bagging, classes=list(classes))
    regressor = _SurrogateRegressor(fit_posterior)
    if argument == "reg":
        return regressor
    return SklearnRegressor(BaggingRegressor(regressor, COMMITTEE_SIZE, random_state=pool.seed % 2**31))
