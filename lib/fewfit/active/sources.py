"""The `sources` of a learner: labelled tables of related tasks, each with a model of its own."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fewfit._arrays import FloatArray
from fewfit.active.ids import RowIds
from fewfit.active.surrogates.gaussian_process import GaussianProcessSurrogate
from fewfit.gp.process import MAX_LABELS, GaussianProcess
from fewfit.observations import UNBOUNDED, ObservationArray, TargetSpec, parse_observations
from fewfit.preprocessing import Encoder, TableLike, to_numeric, to_table

type Source = tuple[TableLike, Any]
type SourcesLike = Sequence[Source] | Mapping[Hashable, Source]
type SourceModels = dict[Hashable, dict[Hashable, SourceModel]]  # by source name and target name

REFERENCE_SIZE = 256  # pool rows, over which variances are computed
MAX_EXTRAPOLATION = 1.0  # beyond the range of a source's feature, in its standard deviations
EXPERT_SIZE = 500  # a larger source is partitioned, so that time and memory are linear in its rows


class SourceModel:
    """One target of one source. It predicts rows encoded as the pool `X`, which `projection` maps to `Z`."""

    def __init__(
        self, Z: FloatArray, labels: ObservationArray, X: FloatArray, projection: FloatArray
    ) -> None:
        self.values, self._projection = labels.values, projection
        self._input_bounds = Z.min(axis=0) - MAX_EXTRAPOLATION, Z.max(axis=0) + MAX_EXTRAPOLATION
        self.reference = X[np.random.default_rng(0).permutation(len(X))[:REFERENCE_SIZE]]
        process = (GaussianProcessSurrogate if labels.target.is_class else GaussianProcess)(Z)
        order, count = np.argsort(labels.values, kind="stable"), -(-len(Z) // EXPERT_SIZE)
        parts = (order[start::count] for start in range(count))
        self._experts: list[Any] = [process.fit_posterior(Z[rows], labels.select(rows)) for rows in parts]
        if not labels.target.is_class:
            marginals = self._experts[0].predict_marginals(self._project(self.reference))
            self._warp, self._std = marginals.warp, np.sqrt(marginals.loc.var() + np.mean(marginals.scale**2))
            self._mean = marginals.loc.mean()

    def _project(self, X: FloatArray) -> FloatArray:
        return np.clip(X @ self._projection[:-1] + self._projection[-1], *self._input_bounds)

    def _predict_mean(self, X: FloatArray) -> FloatArray:
        return np.mean([expert.predict_mean(self._project(X)) for expert in self._experts], axis=0)

    def predict_standardized(self, X: FloatArray) -> FloatArray:
        """The warped prediction, scaled so that its variance over the pool is the source model's R²."""
        return self._warp.direction * (self._warp.transform(self._predict_mean(X)) - self._mean) / self._std

    def predict_proba(self, X: FloatArray, codes: FloatArray) -> FloatArray:
        """The probability of each of `codes`. A numeric source maps its range to the probability of 1."""
        if not hasattr(self._experts[0], "codes"):
            p = np.clip((self._predict_mean(X) - self.values.min()) / np.ptp(self.values), 0, 1)[:, None]
            return np.where(codes, p, 1 - p)
        Z = self._project(X)
        return np.mean([e.predict_proba(Z) @ (e.codes[:, None] == codes) for e in self._experts], axis=0)


def fit_sources(
    sources: SourcesLike, table: TableLike, encoder: Encoder, X: FloatArray, targets: list[TargetSpec]
) -> SourceModels:
    """Fit a model to each target of each source. `X` is the pool `table` as `encoder` encodes it."""
    models: SourceModels = {}
    for name, source in sources.items() if isinstance(sources, Mapping) else enumerate(sources):
        if not isinstance(source, tuple | list) or len(source) != 2:
            raise TypeError(f"Each of sources must be a pair (X, y); got a {type(source).__name__}.")
        try:
            source_encoder, models[name] = Encoder(), {}
            Z = source_encoder.fit_transform(_select_features(source[0], encoder, targets))
            projection = _fit_projection(X, encoder.align_columns(table), source_encoder)
            for target in targets:
                labels = _parse_labels(source, len(Z), target, len(targets))
                if len(rows := np.flatnonzero(~np.isnan(labels.values))) > MAX_LABELS:
                    raise ValueError(f"It has {len(rows):,} labelled rows; the limit is {MAX_LABELS:,}.")
                if len(np.unique(labels.values[rows])) > 1:
                    models[name][target.name] = SourceModel(Z[rows], labels.select(rows), X, projection)
            if not models[name]:
                raise ValueError(f"It must have at least two distinct values of {targets[0].description}.")
        except ValueError as error:
            raise ValueError(f"The source {name!r} cannot be used. {error}") from error
    return models


def _select_features(X: TableLike, encoder: Encoder, targets: list[TargetSpec]) -> pd.DataFrame:
    """Name the source's columns, and drop the targets and the columns that the pool's encoder leaves out."""
    features = pd.DataFrame(to_table(X))
    if any(list(names) == list(range(len(names))) for names in (features.columns, encoder.columns)):
        features = encoder.align_columns(features)
    unused = {*encoder.columns, *(target.name for target in targets)} - set(encoder.sources)
    if not (shared := [name for name in features if name in encoder.sources]):
        raise ValueError(f"None of its columns {list(features)} is among the features {encoder.columns}.")
    for name in shared:
        if name not in encoder.levels and to_numeric(features[name]) is None:
            raise ValueError(f"Its column {name!r} contains text, but is numeric in X.")
    features = features.drop(columns=list(unused), errors="ignore")
    return features.astype({name: "category" for name in features if name in encoder.levels})


def _fit_projection(X: FloatArray, table: pd.DataFrame, source_encoder: Encoder) -> FloatArray:
    """Both encodings are affine in the shared columns, so least squares finds the exact map between them."""
    Z = source_encoder.transform(table.reindex(columns=source_encoder.columns))
    Z[:, [name not in table for name in source_encoder.sources]] = 0  # an extra column is held at its mean
    mean, std = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    slopes = np.linalg.lstsq((X - mean) / std, Z - Z.mean(axis=0), rcond=1e-9)[0] / std[:, None]
    return np.vstack([slopes, Z.mean(axis=0) - mean @ slopes])


def _parse_labels(source: Source, size: int, target: TargetSpec, target_count: int) -> ObservationArray:
    """Parse `target`, as NaN if the source lacks it. Units may differ, so its bounds do not apply."""
    X, y = source
    ids = RowIds(size, X.index if isinstance(X, pd.DataFrame | pd.Series) and X.index.is_unique else None)
    y = ids.align_to_pool(pd.DataFrame(y) if isinstance(y, Mapping) else y)
    if target_count > 1 or (target.name is not None and isinstance(y, pd.DataFrame)):
        y = pd.DataFrame(y).get(target.name, np.full(size, np.nan))
    labels = parse_observations(y, replace(target, bounds=UNBOUNDED))
    ids.validate_length(labels.values)
    return labels
