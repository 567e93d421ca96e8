"""The paper's ridge regression (equation 12), fitted as MATLAB's `ridge` fits it."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fewfit._arrays import FloatArray, IntArray
from fewfit._compiled import compile_fastmath, map_row_slices
from fewfit._linalg import compute_cholesky, compute_dot_product, solve_back_substitution


@compile_fastmath
def _standardise(X: FloatArray, rows: IntArray, Z: FloatArray, mean: FloatArray, factor: FloatArray) -> None:
    """Write the z-scores (ddof 1) of X[rows] into Z, transposed. A constant column gets factor 0."""
    k = len(rows)
    for j in range(X.shape[1]):
        z, total = Z[j], 0.0
        for m in range(k):
            z[m] = X[rows[m], j] - X[rows[0], j]
            total += z[m]
        for m in range(k):
            z[m] -= total / k
        sum_of_squares = compute_dot_product(z, z, k)
        mean[j] = X[rows[0], j] + total / k
        factor[j] = np.sqrt((k - 1) / sum_of_squares) if sum_of_squares > 0 else 0.0
        for m in range(k):
            z[m] *= factor[j]


@compile_fastmath
def _fit(
    X: FloatArray,
    y: FloatArray,
    samples: IntArray,
    penalty: float,
    Z: FloatArray,
    A: FloatArray,
    fits: FloatArray,
) -> None:
    """Fit each row of `samples`. fits[b] holds the feature means, the slopes and (last) the mean of y."""
    (d, k), n = Z.shape, A.shape[1]
    for b in range(len(samples)):
        rows, mean, slope = samples[b], fits[b, 0], fits[b, 1]
        _standardise(X, rows, Z, mean, slope)
        y_mean = 0.0
        for m in range(k):
            y_mean += (y[rows[m]] - y[rows[0]]) / k
        fits[b, 2, 0] = y_mean = y_mean + y[rows[0]]
        for i in range(n + 1):
            for j in range(n):
                A[i, j] = penalty if i == j else 0.0
        if n == d:  # (Z'Z + λI) β = Z'y
            for i in range(d):
                for j in range(i + 1):
                    A[i, j] += compute_dot_product(Z[i], Z[j], k)
                for m in range(k):
                    A[d, i] += Z[i, m] * (y[rows[m]] - y_mean)
        else:  # fewer rows than features: β = Z'(ZZ' + λI)⁻¹y is the smaller system
            for j in range(d):
                for m in range(k):
                    for i in range(m + 1):
                        A[m, i] += Z[j, m] * Z[j, i]
            for m in range(k):
                A[k, m] = y[rows[m]] - y_mean
        compute_cholesky(A)
        solution = solve_back_substitution(A)
        for j in range(d):
            slope[j] *= solution[j] if n == d else compute_dot_product(Z[j], solution, k)


@compile_fastmath
def _predict(X: FloatArray, fits: FloatArray, out: FloatArray, start: int, stop: int) -> None:
    for i in range(start, stop):
        row = X[np.uint64(i)]
        for b in range(len(fits)):
            total = 0.0
            for j in range(len(row)):
                total += (row[j] - fits[b, 0, j]) * fits[b, 1, j]
            out[b, np.uint64(i)] = total + fits[b, 2, 0]


def fit_ridge(X: FloatArray, y: FloatArray, samples: IntArray, penalty: float) -> FloatArray:
    """Fit one model to each row of `samples`, which holds row indices."""
    (fit_count, k), d = samples.shape, X.shape[1]
    fits, n = np.zeros((fit_count, 3, d)), min(k, d)
    _fit(X, y, samples, penalty, np.empty((d, k)), np.empty((n + 1, n)), fits)
    return fits


def predict_ridge(X: FloatArray, fits: FloatArray) -> FloatArray:
    """Return one row of predictions per fit, in one pass over X."""
    out = np.empty((len(fits), len(X)))
    map_row_slices(lambda rows: _predict(X, fits, out, rows.start, rows.stop), len(X), X.size * len(fits))
    return out


class PaperRidge:
    """Ridge regression with an unpenalised intercept, on rows that are standardised again at every fit.

    Parameters
    ----------
    penalty : float, default=0.01
        λ of equation 12, on the standardised scale.

    Examples
    --------
    >>> PaperRidge().fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0]).predict([[3.0]]).round(2)
    array([6.98])
    """

    def __init__(self, penalty: float = 0.01) -> None:
        if not 0 <= penalty < np.inf:
            raise ValueError(f"penalty must be a finite number >= 0; got {penalty!r}.")
        self.penalty = float(penalty)

    def __repr__(self) -> str:
        return f"PaperRidge(penalty={self.penalty})"

    @property
    def coef_(self) -> FloatArray:
        """The fitted coefficients, in the units of X and y."""
        return self._fits[0, 1]

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Minimise equation 12, and return self.

        Parameters
        ----------
        X : array of shape (k, d)
            The features.
        y : array of shape (k,)
            The labels.
        """
        X, y = np.ascontiguousarray(X, dtype=float), np.ascontiguousarray(y, dtype=float)
        if X.ndim != 2 or y.shape != (len(X),) or not X.size:
            raise ValueError(f"X must be 2-D with one y value per row; got shapes {X.shape} and {y.shape}.")
        self._fits = fit_ridge(X, y, np.arange(len(X))[None], self.penalty)
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        """Return one prediction per row.

        Parameters
        ----------
        X : array of shape (n, d)
            The features.
        """
        X = np.ascontiguousarray(X, dtype=float)
        if X.shape[1:] != self._fits.shape[2:]:
            raise ValueError(f"X must have {self._fits.shape[2]} columns; got shape {X.shape}.")
        return predict_ridge(X, self._fits)[0]
