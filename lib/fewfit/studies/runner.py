"""Run a study in this process, in worker processes or on a Dask cluster, with progress and checkpoints."""

import os
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from threading import Event
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from fewfit._cache import DiskCache, compute_fingerprint
from fewfit._compiled import limit_blas_threads
from fewfit._progress import create_progress_bar
from fewfit._validation import RandomState, to_seed, validate_integer

type Progress = bool | Callable[[int, int], object]
type Experiment = Callable[..., pd.DataFrame]
type _TaskResult = tuple[int, pd.DataFrame]  # the task's index and its rows
type _Task = Callable[[], _TaskResult]

WORKER_STARTUP_SECONDS = 1.5


class Condition(NamedTuple):
    """One cell of a study's design: its label columns, and the experiment's leading arguments."""

    labels: Mapping[str, object]
    arguments: tuple[object, ...]


class RunOptions(TypedDict, total=False):
    """The execution options of `run_study`. `compare` documents each."""

    n_jobs: int | None
    scheduler: str | None
    checkpoints: str | Path | None
    progress: Progress
    cancel: Event | None


class CancelledError(Exception):
    """The study's `cancel` event was set before it finished."""


def run_study(
    experiment: Experiment,
    conditions: Sequence[Condition],
    runs: int,
    random_state: RandomState = 0,
    *,
    title: str = "Running",
    runs_per_task: int = 10,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    checkpoints: str | Path | None = None,
    progress: Progress = True,
    cancel: Event | None = None,
) -> pd.DataFrame:
    """Repeat `experiment` `runs` times per condition, and return the conditions' labels joined to its rows.

    Each task calls `experiment(*condition.arguments, seed, run_range)` for `runs_per_task` runs (one, if
    `cancel` is given). A run's rows must not depend on the other runs in the range.
    """
    seed, all_runs = to_seed(random_state), range(validate_integer("runs", runs, 1))
    step = 1 if cancel else runs_per_task
    plan = [(condition, all_runs[i : i + step]) for condition in conditions for i in all_runs[::step]]
    calls = [(*condition.arguments, seed, run_range) for condition, run_range in plan]

    checkpoints = checkpoints or os.environ.get("FEWFIT_CHECKPOINTS")
    cache = DiskCache(checkpoints) if checkpoints else None
    keys = [compute_fingerprint(experiment, call) for call in calls] if cache else []
    results = {i: cached for i, key in enumerate(keys) if cache and (cached := cache.get(key)) is not None}

    tasks = [partial(_run_task, experiment, i, call) for i, call in enumerate(calls) if i not in results]
    completed = _run_on_cluster(tasks, scheduler) if scheduler else _run_locally(tasks, n_jobs)
    hide_bar = callable(progress) or not progress
    bar = create_progress_bar(title, total=len(calls), initial=len(results), disable=hide_bar)
    with bar, closing(completed):
        while True:
            if callable(progress):
                progress(len(results), len(calls))
            if len(results) == len(calls):
                break
            if cancel and cancel.is_set():
                raise CancelledError(f"Cancelled after {len(results)} of {len(calls)} tasks.")
            index, result = next(completed)
            results[index] = result
            if cache:
                cache.put(keys[index], result)
            bar.update()

    frames = [results[index] for index in range(len(calls))]
    labels = pd.DataFrame([condition.labels for condition, _ in plan])
    labels = labels.take(np.repeat(labels.index, [len(frame) for frame in frames]))
    return labels.reset_index(drop=True).join(pd.concat(frames, ignore_index=True))


def _run_task(experiment: Experiment, index: int, arguments: tuple[object, ...]) -> _TaskResult:
    with limit_blas_threads():
        return index, experiment(*arguments)


def _run_locally(tasks: Sequence[_Task], n_jobs: int | None) -> Generator[_TaskResult]:
    """With `n_jobs=None`, stay in this process until the estimated remaining time justifies workers."""
    pending, start = deque(tasks), time.perf_counter()
    while pending and n_jobs is None:
        yield pending.popleft()()
        elapsed = time.perf_counter() - start
        remaining = elapsed / (len(tasks) - len(pending)) * len(pending)
        if elapsed > WORKER_STARTUP_SECONDS / 3 and remaining > 2 * WORKER_STARTUP_SECONDS:
            n_jobs = -1
    if pending:
        # joblib warns when its generator is closed early, which is how a study is cancelled.
        warnings.filterwarnings("ignore", r"\d+ tasks .* (cancelled|not used)", module="joblib")
        parallel = Parallel(n_jobs, return_as="generator_unordered", max_nbytes=None)
        yield from parallel(delayed(task)() for task in pending)


def _run_on_cluster(tasks: Sequence[_Task], address: str) -> Generator[_TaskResult]:
    """Submit all tasks at once, so that workers that join later also receive tasks."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise ImportError('scheduler requires Dask. In the checkout, run: pip install ".[dask]"') from error
    with Client(address, set_as_default=False) as client:
        if not client.nthreads():
            print(f"Waiting for a worker to join {address}", file=sys.stderr)
        futures = [client.submit(task, pure=False) for task in tasks]
        for future in as_completed(futures, loop=client.loop):
            yield future.result()
