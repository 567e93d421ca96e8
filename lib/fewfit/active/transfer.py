"""Surrogates that learn from the models of source tasks.

With standardised source predictions g, coefficients c and an unknown amplitude a, the warped target is

    t(x) = constant + a (c'g(x) + sqrt(1 - Var[c'g]) e(x))

where e is the target's own Gaussian process, scaled to unit variance. So c = 0 is the model without sources,
and the posterior of β = a c corrects it as in Rasmussen and Williams (2006, section 2.7).
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
lazy from scipy.special import softmax

from fewfit._arrays import FloatArray, IntArray
from fewfit.active.sources import SourceModel, SourceModels
from fewfit.active.surrogates import IdentityWarp, Inputs, JointPosterior, PredictiveDistribution
from fewfit.active.surrogates.bootstrap import BootstrapPosterior
from fewfit.active.surrogates.classifier import ClassPosterior
from fewfit.active.surrogates.gaussian_process import GaussianProcessSurrogate, is_binary
from fewfit.active.surrogates.resolution import Surrogates
from fewfit.gp import kernel
from fewfit.gp.process import ProcessPosterior
from fewfit.observations import ObservationArray
from fewfit.preprocessing import Encoder

HYPOTHESIS_COUNT = 2048
# The prior of the correlation between the sources and the target: probabilities, and their quantiles.
CORRELATION_QUANTILES = (0.0, 0.2, 0.3, 0.6, 1.0), (0.0, 0.0, 0.5, 0.8, 1.0)
FLIP_PROBABILITY = 0.05


@cache
def sample_coefficients(source_count: int) -> FloatArray:
    """Draw a fixed sample of c from its prior: one correlation, shared out among the sources, with signs."""
    rng, shape = np.random.default_rng(0), (HYPOTHESIS_COUNT, source_count)
    correlations = np.interp(np.linspace(0, 1, HYPOTHESIS_COUNT), *CORRELATION_QUANTILES)
    shares = np.exp(rng.uniform(0, 8, (HYPOTHESIS_COUNT, 1)) * rng.standard_normal(shape))
    signs = np.where(rng.random(shape) < FLIP_PROBABILITY, -1, 1)
    return correlations[:, None] * signs * shares / shares.sum(axis=1, keepdims=True)


def attach_sources(surrogates: Surrogates, models: SourceModels, encoder: Encoder) -> Surrogates:
    """Return a copy of `surrogates` whose prediction and acquisition learn from `models`."""
    process, model = surrogates.failure, surrogates.prediction
    if surrogates.acquisition is not process:
        raise TypeError(f"sources does not support a custom Surrogate as model; got {model!r}.")
    acquisition = TransferSurrogate(process, process, models, np.asarray)
    encode = encoder.transform if surrogates.uses_raw_table else np.asarray
    prediction = acquisition if model is process else TransferSurrogate(model, process, models, encode)
    informed = frozenset().union(*models.values())
    return surrogates._replace(prediction=prediction, acquisition=acquisition, informed_targets=informed)


@dataclass
class TransferSurrogate:
    """`surrogate` with sources. A plain regressor is fitted to the residuals of the prior mean."""

    surrogate: Any
    process: GaussianProcessSurrogate
    models: SourceModels
    encode: Any  # from the surrogate's inputs to the encoded features

    def fit_posterior(self, X: Inputs, labels: ObservationArray) -> Any:
        sources = [m[labels.target.name] for m in self.models.values() if labels.target.name in m]
        surrogate: Any = self.surrogate if len(X) else self.process
        if not sources:
            return surrogate.fit_posterior(X, labels)
        if labels.target.is_class or (surrogate is self.process and is_binary(labels)):
            return ClassTransferPosterior(surrogate.fit_posterior(X, labels), X, labels, sources, self.encode)
        transfer = TransferPosterior(self.process.input_transform, self.encode(X), labels, sources)
        if surrogate is self.process:
            return transfer
        return BootstrapPosterior(surrogate, X, labels, lambda X: transfer.predict_prior_mean(self.encode(X)))


class TransferPosterior(ProcessPosterior):
    """The Gaussian process with sources. Until the labels vary, the first source provides the scale."""

    def __init__(
        self, transform: Any, X: FloatArray, labels: ObservationArray, sources: list[SourceModel]
    ) -> None:
        super().__init__(transform, X, labels)
        self._sources, member, y = sources, self.ensemble.central, self.ensemble.labels.values
        G = self._predict_sources(X[self._is_used])
        self._origin = G.sum(axis=1, keepdims=True) / max(len(y), 1)
        self._solved = member.solve(G := G - self._origin)

        c, V = sample_coefficients(len(sources)), self.ensemble.input_transform(sources[0].reference)
        covariance = np.atleast_2d(np.cov(self._predict_sources(sources[0].reference), bias=True))
        K = kernel.compute_covariance(V, V, member.theta)
        unexplained = np.maximum(1 - ((c @ covariance) * c).sum(axis=1), 1e-3)
        scales = unexplained / (K.diagonal().mean() - K.mean() + member.noise)  # of the process's covariance
        has_other_units = not len(y) and labels.target.is_out_of_bounds(sources[0].values).any()
        self._warp: Any = IdentityWarp() if has_other_units else IdentityWarp(labels.target.bounds)
        self._level, self._has_variance = y[0] if len(y) else sources[0].values.mean(), len(set(y)) > 1
        evidence, u, curvature = np.zeros(len(c)), np.full(len(c), 1 / sources[0].values.std()), np.inf
        if self._has_variance:
            # With u = 1 / a, twice the log likelihood is `evidence`. Laplace's method integrates over log u.
            self._warp, n = self.ensemble.warp, len(y) - 1
            self._level = self._warp.transform(y).mean()
            A = n * member.amplitude / scales
            B = self._warp.direction * c @ (G @ member.weights) / scales
            C = ((c @ (G @ self._solved.T)) * c).sum(axis=1) / scales
            u = (B + np.sqrt(B**2 + 4 * A * n)) / (2 * A)
            curvature = A * u**2 + n
            evidence = n * np.log(u**2 / scales) - (A * u**2 - 2 * B * u + C) - np.log(curvature)

        p, betas = softmax(evidence / 2), self._warp.direction * c / u[:, None]
        self._beta, self._variance_factor = p @ betas, p @ (scales / u**2) / member.amplitude
        deviations = np.hstack([(betas - self._beta).T * np.sqrt(p), betas.T * np.sqrt(p / curvature)])
        self._beta_factor = np.linalg.qr(deviations.T, mode="r")  # R'R is the covariance of β
        self.source_weights = p @ c * np.sqrt(covariance.diagonal())

    def _predict_sources(self, X: FloatArray) -> FloatArray:
        return np.array([source.predict_standardized(X) for source in self._sources])

    def _compute_residuals(self, X: FloatArray) -> FloatArray:
        """The part of g that the process would not infer from g at the labelled rows."""
        return self._predict_sources(X) - self._origin - self.ensemble.interpolate(self._solved, X)

    def _apply_correction(
        self, marginals: PredictiveDistribution, residuals: FloatArray
    ) -> PredictiveDistribution:
        loc = (marginals.loc if self._has_variance else self._level) + self._beta @ residuals
        variance = self._variance_factor * marginals.scale**2 + ((self._beta_factor @ residuals) ** 2).sum(0)
        return replace(marginals, loc=loc, scale=np.sqrt(variance), warp=self._warp)

    def predict_marginals(self, X: FloatArray) -> PredictiveDistribution:
        return self._apply_correction(super().predict_marginals(X), self._compute_residuals(X))

    def predict_joint(
        self, X: FloatArray, exploration: float = 0.0
    ) -> tuple[PredictiveDistribution, JointPosterior]:
        marginals, own = super().predict_joint(X, exploration)
        residuals, factor = self._compute_residuals(X), float(self._variance_factor)
        added = self._beta_factor @ residuals
        # The prior's unknown constant would make all rows look alike, and it does not change their order.
        level = 0 if len(self._X) else kernel.LEVEL * self.ensemble.central.amplitude
        variance = factor * (own.variance - level) + (added**2).sum(axis=0)
        joint = JointPosterior(
            variance, factor * own.noise, added, None, lambda r: factor * (own.compute_covariance(r) - level)
        )
        return self._apply_correction(marginals, residuals), joint

    def predict_leave_one_out(self) -> PredictiveDistribution:
        """β is not refitted, but like the hyperparameters it is inferred from all labels."""
        residuals = self._compute_residuals(self._X)
        residuals[:, self._is_used] = self._solved / self.ensemble.central.precisions
        return self._apply_correction(super().predict_leave_one_out(), residuals)

    def predict_bootstrap(self, X: FloatArray, samples: IntArray) -> FloatArray:
        """The members without sources, centred on this mean and scaled to this variance."""
        deviations = super().predict_bootstrap(X, samples) - super().predict_mean(X)
        return self.predict_mean(X) + np.sqrt(self._variance_factor) * deviations

    def predict_prior_mean(self, X: FloatArray) -> FloatArray:
        """The part of the prediction that the sources explain, in the target's units."""
        G = self._predict_sources(X) - self._origin
        return self._warp.inverse_transform(self._level + self._beta @ G)

    def predict_mean(self, X: FloatArray) -> FloatArray:
        return self.compute_mean(self.predict_marginals(X))

    def compute_mean(self, marginals: PredictiveDistribution) -> FloatArray:
        return super().compute_mean(marginals) if self._has_variance else marginals.compute_value_at(0)


class ClassTransferPosterior(ClassPosterior):
    """A mixture of the probabilities of `base` and of the sources, weighted by the out-of-fold likelihood."""

    def __init__(
        self, base: ClassPosterior, X: Inputs, labels: ObservationArray, sources: list, encode: Any
    ) -> None:
        self._base, self._X, self._sources, self._encode = base, X, sources, encode
        self._is_class, self.classifier = labels.target.is_class, base.classifier
        values = np.concatenate([labels.values, *(source.values for source in sources if self._is_class)])
        self.codes = labels.target.sort_codes(values)
        self._y = (labels.values[:, None] == self.codes) @ np.arange(len(self.codes))

        k, c = len(X), np.maximum(sample_coefficients(len(sources)), 0)
        hypotheses, p = np.c_[1 - c.sum(axis=1), c] + 1e-6, np.full(len(c), 1 / len(c))
        if k:
            components = self._predict_components(X, base.predict_out_of_fold())[:, np.arange(k), self._y]
            components[0] = (k * components[0] + 1 / len(self.codes)) / (k + 1)  # a fold may lack a class
            p = softmax(np.log(hypotheses @ components).sum(axis=1))
        self._weights = p @ hypotheses
        self.source_weights = self._weights[1:]

    def _predict_components(self, X: Inputs, own: FloatArray) -> FloatArray:
        components = [own @ (self._base.codes[:, None] == self.codes)]
        return np.array(components + [s.predict_proba(self._encode(X), self.codes) for s in self._sources])

    def predict_proba(self, X: Inputs, rows: IntArray | None = None) -> FloatArray:
        components = self._predict_components(X, self._base.predict_proba(X, rows))
        mixture = np.tensordot(self._weights, components, 1)
        return mixture / mixture.sum(axis=1, keepdims=True)
