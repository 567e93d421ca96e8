"""The surrogate protocol. Strategies and diagnostics read a model only through `Posterior`."""

from abc import abstractmethod
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from fewfit._arrays import FloatArray, IntArray
from fewfit.gp.predictive import IdentityWarp, JointPosterior, PredictiveDistribution
from fewfit.observations import ObservationArray

__all__ = ["IdentityWarp", "JointPosterior", "Posterior", "PredictiveDistribution", "Surrogate"]

type Inputs = FloatArray | pd.DataFrame  # encoded features, or the raw table for a Pipeline that needs it


class Posterior(Protocol):
    """A surrogate fitted to one target. A subclass inherits every method that is not abstract.

    In each method, `X` has one row for each point to predict.
    """

    @abstractmethod
    def predict_marginals(self, X: Inputs) -> PredictiveDistribution:
        """Return the distribution of a new observation of each row, noise included."""

    @abstractmethod
    def predict_joint(
        self, X: Inputs, exploration: float = 0.0
    ) -> tuple[PredictiveDistribution, JointPosterior]:
        """Return the marginals, and the covariance of the rows' latent values.

        A positive `exploration` requests a less smooth covariance for choosing queries. It may be ignored.
        """

    @abstractmethod
    def predict_leave_one_out(self) -> PredictiveDistribution:
        """Return the distribution of each observation given the others."""

    @abstractmethod
    def predict_bootstrap(self, X: Inputs, samples: IntArray) -> FloatArray:
        """Refit to the observations that each row of `samples` indexes; return a row of means for each."""

    def compute_mean(self, marginals: PredictiveDistribution) -> FloatArray:
        """Return the point predictions that correspond to `marginals`."""
        return marginals.compute_mean()

    def predict_mean(self, X: Inputs) -> FloatArray:
        """Return the point prediction of each row."""
        return self.compute_mean(self.predict_marginals(X))

    def predict_std(self, X: Inputs) -> FloatArray:
        """Return the standard deviation of a new observation around each point prediction."""
        marginals = self.predict_marginals(X)
        return marginals.compute_std(self.compute_mean(marginals))

    def compute_leverage(self, X: Inputs) -> FloatArray:
        """Return how atypical each row's features are, about 1 on average. Zeros disable the correction."""
        return np.zeros(len(X))

    @property
    def outlier_indices(self) -> IntArray:
        """The indices of the observations that are implausible given the others."""
        return np.empty(0, np.intp)


@runtime_checkable
class Surrogate(Protocol):
    """An unfitted probabilistic model. Pass one as `model`, and it serves both predictions and queries."""

    def fit_posterior(self, X: Inputs, observations: ObservationArray) -> Posterior:
        """Return a new posterior, leaving this object unchanged.

        Parameters
        ----------
        X : array of shape (k, d)
            The encoded features of each observation, so a replicated row is repeated. For the first queries
            of `strategy="auto"`, k is 0 and the posterior is the prior.
        observations : ObservationArray
            The k observations of one target.
        """
