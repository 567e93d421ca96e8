"""Bayesian model averaging over Gaussian processes, one for each hyperparameter sample."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
lazy from scipy.spatial.distance import cdist

from fewfit._arrays import BoolArray, FloatArray
from fewfit._compiled import limit_blas_threads, map_row_slices
from fewfit.gp import hyperparameters, kernel
from fewfit.gp.exact import ExactPosterior, Sites
from fewfit.gp.kernel import ADDITIVE, ADDITIVE_RATE, JOINT, JOINT_RATE, WARP
from fewfit.gp.predictive import JointPosterior, PredictiveDistribution
from fewfit.gp.transforms import InputTransform, LogWarp, OutputScaler
from fewfit.observations import ObservationArray

EP_SWEEP_COUNT = 6
CHUNK_ROWS = 1024
OBJECTIVE_WARP_SHIFT = 2.4  # subtracted from log WARP if the warp would compress the optimised tail
VARIANCE_INFLATION = 2.0  # between members: block means of the chain understate the posterior variance


class Ensemble:
    """The posterior of one target, given `labels` at `X`.

    Members share one warp, so each predictive distribution is a single Gaussian on the warped scale.
    With `base`, its mean hyperparameters are reused instead of sampling.
    """

    def __init__(
        self, transform: InputTransform, X: FloatArray, labels: ObservationArray, base: Ensemble | None = None
    ) -> None:
        self.labels, d = labels, transform.feature_count
        self._prior: hyperparameters.Prior = (
            base._prior if base else hyperparameters.Prior(d, d / transform.effective_count)
        )
        if base:
            self.input_transform: InputTransform = base.input_transform
            scaler, samples = OutputScaler(labels, base.warp.direction), base.z[None]
        else:
            self.input_transform, scaler, samples = self._infer_hyperparameters(transform, X)
        self._F = self.input_transform(X)
        self.z: FloatArray = samples.mean(axis=0)
        self.warp: LogWarp = LogWarp(scaler, self._prior.to_theta(self.z)[WARP], labels.values)
        self._t = self.warp.transform(labels.values)
        self._sites = Sites(scaler.censoring)
        for _ in range(EP_SWEEP_COUNT if scaler.censoring.any() else 0):
            member = self._fit_member(self.z)
            self._sites.update(member.weights, member.precisions, member.amplitude)
        self.central = self._fit_member(self.z)  # variances are expensive, so only this member computes them
        self.members = [self._fit_member(z) for z in samples] if len(samples) > 1 else [self.central]

    def _infer_hyperparameters(
        self, transform: InputTransform, X: FloatArray
    ) -> tuple[InputTransform, OutputScaler, FloatArray]:
        """Return the input transform with its scales selected, the output scaler and samples of z."""
        y = self.labels.values
        subset = hyperparameters.select_label_subset(y, transform.feature_count)
        X, labels = X[subset], self.labels.select(subset)
        transform = hyperparameters.select_input_scales(self._prior, transform, X, labels)
        F = transform(X)
        direction = hyperparameters.select_warp_direction(self._prior, F, labels)
        if direction == self.labels.target.direction:
            self._prior.mean[WARP] -= OBJECTIVE_WARP_SHIFT
        scaler = OutputScaler(self.labels, direction)
        samples = hyperparameters.sample_hyperparameters(
            self._prior, F, scaler(y[subset]), scaler.censoring[subset]
        )
        if len(y) > hyperparameters.MAX_SAMPLING_LABELS:
            samples = samples.mean(axis=0, keepdims=True)
        return transform, scaler, samples

    def _fit_member(self, z: FloatArray) -> ExactPosterior:
        return ExactPosterior(self._F, self._t, self._prior.to_theta(z), self._sites)

    def _make_predictive(self, latent_mean: FloatArray, variance: FloatArray) -> PredictiveDistribution:
        return PredictiveDistribution(latent_mean, np.sqrt(variance), self.warp, max(len(self._t) - 1, 1))

    def predict_leave_one_out(self) -> PredictiveDistribution:
        """Compute the leave-one-out predictive distribution of each label."""
        means = np.array([member.loo_mean for member in self.members])
        within = self.central.amplitude * self.central.loo_variance
        return self._make_predictive(means.mean(axis=0), within + VARIANCE_INFLATION * means.var(axis=0))

    def predict_mean(self, X: FloatArray) -> FloatArray:
        """Predict the mean of the target for each row."""
        return self.compute_expectation(self._map_chunks(X, lambda V: self._predict_members(V).mean(axis=0)))

    def compute_expectation(self, latent_mean: FloatArray) -> FloatArray:
        """Compute E[y] under the typical variance: a distant row's own would make a log warp's mean huge."""
        return self._make_predictive(latent_mean, np.array(self._typical_variance)).compute_mean()

    @cached_property
    def _typical_variance(self) -> float:
        if len(set(self._t.tolist())) < 2:
            return 0.0
        harmonic_mean = 1 / np.mean(1 / self.central.loo_variance)
        return min(self.central.amplitude * harmonic_mean, self.warp.w**-2)

    def predict_marginals(self, X: FloatArray) -> PredictiveDistribution:
        """Compute each row's predictive distribution, including observation noise."""

        def compute_moments(V: FloatArray) -> FloatArray:
            means, central = self._predict_members(V), self.central
            within = central.amplitude * (central.predict_variance(V) + central.noise)
            return np.array([means.mean(axis=0), within + VARIANCE_INFLATION * means.var(axis=0)])

        return self._make_predictive(*self._map_chunks(X, compute_moments))

    def predict_joint(
        self, X: FloatArray, interaction_shift: float
    ) -> tuple[PredictiveDistribution, JointPosterior]:
        """Compute the marginals and the covariance on the warped scale. See `_fit_design_member`."""
        V = self.input_transform(X)
        member = self._fit_design_member(interaction_shift) if interaction_shift else self.central
        means, whitened, amplitude = (
            self._predict_members(V),
            member.compute_whitened_covariance(V),
            member.amplitude,
        )
        latent_mean = means.mean(axis=0)
        member_factors = (means - latent_mean) * np.sqrt(VARIANCE_INFLATION / len(means))
        variance = amplitude * member.predict_variance(V, whitened) + VARIANCE_INFLATION * means.var(axis=0)

        def compute_prior_covariance(rows: slice) -> FloatArray:
            return np.float32(amplitude) * kernel.compute_covariance(
                np.ascontiguousarray(V[:, rows]), V, member.theta
            )

        constant_factor = np.full(len(X), np.sqrt(amplitude * kernel.LEVEL))
        added, removed = np.vstack([constant_factor, member_factors]), np.sqrt(amplitude) * whitened
        joint = JointPosterior(variance, amplitude * member.noise, added, removed, compute_prior_covariance)
        return self._make_predictive(latent_mean, variance + joint.noise), joint

    def interpolate(self, weights: FloatArray, X: FloatArray) -> FloatArray:
        """Compute `weights` @ K(F, X): the posterior means of the label vectors with these weights K⁻¹t."""
        constant, theta = kernel.LEVEL * weights.sum(axis=1, keepdims=True), self.central.theta
        return constant + self._map_chunks(
            X, lambda V: weights @ kernel.compute_covariance(self._F, V, theta)
        )

    def compute_distances(self, row: FloatArray, X: FloatArray) -> FloatArray:
        """Compute the kernel's relevance-weighted squared distance r from `row` to each row of `X`."""
        differences = self.input_transform(X) - self.input_transform(row[None])
        return self.central.theta[self._prior.relevance_slice] @ differences**2

    def compute_proximity(self, row: FloatArray, X: FloatArray) -> FloatArray:
        """Compute how far a deviation at `row` may extend to `X`: 1 at `row`, 0 at every training row.

        It is 0.5 halfway between them. The deviation may be independent of the indicator features, so
        distances without those count too. A training row at distance 0 from `row` refutes the deviation.
        """
        origin, proximity = self.input_transform(row[None]), np.zeros(len(X))

        def compute_ratio(features: BoolArray, V: FloatArray) -> FloatArray:
            nearest = cdist(self._F[features].T, V[features].T, "sqeuclidean").min(axis=0)
            return ((V - origin)[features] ** 2).sum(axis=0) / (nearest + 1e-12)

        for features in np.unique([np.ones(len(origin), bool), ~self.input_transform.is_indicator], axis=0):
            if (origin != self._F)[features].any(axis=0).all():
                proximity = np.maximum(
                    proximity, 1 - self._map_chunks(X, partial(compute_ratio, features)) / 2
                )
        return proximity

    def _fit_design_member(self, interaction_shift: float) -> ExactPosterior:
        """Fit a process for query selection, with JOINT raised by `interaction_shift` in z.

        Queries under the fitted hyperparameters would never test interactions that those rule out.
        Below MIN_SAMPLING_LABELS, the additive term is raised instead, to screen main effects.
        """
        if (
            len(self._t) > 10 * hyperparameters.MAX_SAMPLING_LABELS
        ):  # a second factorisation costs too much memory
            return self.central
        z = self.z.copy()
        if len(self._t) < hyperparameters.MIN_SAMPLING_LABELS:
            z[[JOINT, ADDITIVE, ADDITIVE_RATE]] += -2.0, 1.0, 0.7
        else:
            z[[JOINT, JOINT_RATE]] += interaction_shift, 0.7 * interaction_shift
        return self._fit_member(z)

    def _predict_members(self, V: FloatArray) -> FloatArray:
        return np.array([member.predict_mean(V) for member in self.members])

    @limit_blas_threads()
    def _map_chunks(self, X: FloatArray, function: Callable[[FloatArray], FloatArray]) -> FloatArray:
        def process_slice(rows: slice) -> FloatArray:
            chunks = np.split(X[rows], range(CHUNK_ROWS, len(X[rows]), CHUNK_ROWS))
            return np.concatenate([function(self.input_transform(chunk)) for chunk in chunks], axis=-1)

        work = X.size * len(self._t) if len(X) > 2 * CHUNK_ROWS else 0
        return np.concatenate(map_row_slices(process_slice, len(X), work), axis=-1)
