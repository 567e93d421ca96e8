"""numba compilation and thread parallelism.

Compiled loops are serial and release the GIL, so that threads can run them concurrently. numba's
`parallel=True` is avoided because a process that forks after using it crashes.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, cast

import numba
import numpy as np
from numba.extending import register_jitable
from threadpoolctl import ThreadpoolController

# joblib lowers this in its worker processes.
CORE_COUNT: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def _compile[F: Callable[..., Any]](function: F, **options: Any) -> F:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return cast(F, numba.njit(function, cache=True, **options))
    except RuntimeError:  # numba found no writable cache directory
        return cast(F, numba.njit(function, **options))


def compile_exact[F: Callable[..., Any]](function: F) -> F:
    """Compile with exact floating-point semantics."""
    return _compile(function)


def compile_fastmath[F: Callable[..., Any]](function: F) -> F:
    """Compile with reassociation, so that sums vectorise. NaN and infinity keep their semantics."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def compile_inline[F: Callable[..., Any]](function: F) -> F:
    """Compile only as part of compiled callers, which saves the time to build a Python wrapper."""
    return cast(F, register_jitable(error_model="numpy", forceinline=True)(function))


@cache
def _get_executor(process_id: int) -> ThreadPoolExecutor:
    """Get this process's executor; threads do not survive a fork."""
    return ThreadPoolExecutor(CORE_COUNT + 64)  # threads start only when needed


def map_in_threads[T](function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """Map `function` over `items` concurrently. The first item runs in the calling thread."""
    first, *remaining = items
    futures = [_get_executor(os.getpid()).submit(function, item) for item in remaining]
    return [function(first), *(future.result() for future in futures)]


def map_row_slices[T](
    function: Callable[[slice], T], n: int, work: int, threads: int = CORE_COUNT
) -> list[T]:
    """Map `function` over slices of range(n): one per thread, or one in all if `work` is small."""
    if work < 1_000_000 or threads == 1:
        return [function(slice(0, n))]
    step = -(-n // threads)
    return map_in_threads(function, [slice(start, min(start + step, n)) for start in range(0, n, step)])


@cache
def _get_thread_pools(with_scipy: bool) -> ThreadpoolController:
    """Find the loaded BLAS libraries. `with_scipy` is a cache key, because SciPy loads a separate BLAS."""
    return ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, so that sums do not depend on the core count and idle threads do not spin."""
    with _get_thread_pools("scipy.linalg" in sys.modules).limit(limits=1):
        yield


@compile_exact
def generate_uniform(seed: int, counter: int) -> float:
    """Generate element `counter`, in [0, 1), of the stateless SplitMix64 stream `seed`."""
    z = np.uint64(seed) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
