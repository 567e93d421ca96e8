"""Dense linear algebra for matrices so small that LAPACK's call overhead dominates."""

import numpy as np

from fewfit._arrays import FloatArray
from fewfit._compiled import compile_fastmath


@compile_fastmath
def compute_dot_product(a: FloatArray, b: FloatArray, n: int) -> float:
    total = 0.0
    for j in range(n):
        total += a[j] * b[j]
    return total


@compile_fastmath
def compute_cholesky(A: FloatArray) -> None:
    """Overwrite the lower triangle of A's leading square with its factor L, and each row b below with L⁻¹b.

    A numerically zero pivot is replaced by 1e100, which sets its unknown to 0.
    """
    n = A.shape[1]
    for j in range(n):
        pivot_row = A[j]
        pivot = pivot_row[j] - compute_dot_product(pivot_row, pivot_row, j)
        pivot_row[j] = np.sqrt(pivot) if pivot > 1e-13 * pivot_row[j] else 1e100
        inverse = 1 / pivot_row[j]
        for i in range(j + 1, len(A)):
            A[i, j] = (A[i, j] - compute_dot_product(A[i], pivot_row, j)) * inverse


@compile_fastmath
def solve_back_substitution(A: FloatArray) -> FloatArray:
    """Solve the system whose right-hand side was A's last row, after `compute_cholesky(A)`."""
    x = A[-1]
    for j in range(len(x) - 1, -1, -1):
        x[j] /= A[j, j]
        for i in range(j):
            x[i] -= x[j] * A[j, i]
    return x


@compile_fastmath
def invert_in_place(A: FloatArray, row: FloatArray) -> None:
    """Invert a positive definite matrix in place, by Gauss-Jordan. Columns beyond the square are padding."""
    k, width = A.shape
    for j in range(k):
        inverse, pivot_row = 1 / A[j, j], A[j]
        pivot_row[j] = 1.0
        for m in range(width):
            row[m] = pivot_row[m] * inverse
        for i in range(k):
            target, factor = A[i], A[i, j]
            target[j] = 0.0
            for m in range(width):
                target[m] -= factor * row[m]
        for m in range(width):
            pivot_row[m] = row[m]
