"""The speed of querying rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import fpsample
import numpy as np
import pandas as pd
from skactiveml.pool import ExpectedModelChangeMaximization, GreedySamplingTarget
from skactiveml.regressor import SklearnRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

import oracles
from benchmarks.measure import (
    Timing,
    compare_timings,
    format_duration,
    format_timings,
    measure_seconds,
    measure_subprocess,
)
from fewfit import ActiveLearner, compare, load_dataset
from fewfit.active.registry import PAPER_STRATEGIES
from fewfit.studies.comparison import prepare_problems
from fewfit.studies.protocol import Problem

MILLION_ROW_SETUP = """import numpy as np
from fewfit import ActiveLearner as L
X = np.random.default_rng(0).normal(size=(10**6, 16))
y = np.sin(X[:, 0]) + X[:, 1]
"""


def generate_pool(kind: str, n: int, d: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    if kind == "clustered":
        return X + 6 * rng.normal(size=(50, d))[rng.integers(50, size=n)]
    return X[rng.integers(500, size=n)] if kind == "500 distinct rows" else X


def run_fewfit(X: Any, y: Any, strategy: str, K: int, model: Any = None) -> object:
    return ActiveLearner(X, strategy, model).run(y, K)


def query_gsx(X: np.ndarray | pd.DataFrame, K: int) -> object:
    return ActiveLearner(X, "gsx").ask(K)


def run_activeml(strategy: Any, model: Any, X: np.ndarray, y: np.ndarray, K: int, start: int = 0) -> None:
    labels = np.where(np.arange(len(y)) < start, y, np.nan)
    for _ in range(K - start):
        row = strategy.query(X, labels, SklearnRegressor(model))
        labels[row] = y[row]


def _measure_gsx() -> Iterator[Timing]:
    for kind, n, d, K in [
        ("Gaussian", 10**6, 16, 200),
        ("clustered", 10**6, 16, 200),
        ("500 distinct rows", 10**6, 16, 200),
        ("Gaussian", 10**5, 16, 200),
        ("Gaussian", 5000, 1000, 100),
        ("Gaussian", 10**5, 3, 2000),
        ("Gaussian", 1000, 8, 50),
    ]:
        X = generate_pool(kind, n, d)
        peers = {"fpsample": partial(fpsample.fps_sampling, X, K)}
        if d <= 8:  # the k-d tree supports at most 8 dimensions
            peers["fpsample's k-d tree"] = partial(
                fpsample.bucket_fps_kdline_sampling, X, K, 5 if n < 10**4 else 7
            )
        for name, features in [("", X), (", DataFrame", pd.DataFrame(X))][
            : 1 + (n == 10**6 and kind == "Gaussian")
        ]:
            workload = f"GSx `ask({K})`, {n:,} x {d:,}, {kind}{name}"
            yield compare_timings(workload, partial(query_gsx, features, K), peers)


def _measure_model_based() -> Iterator[Timing]:
    wine = Problem.from_data(*load_dataset("wine_white"))
    X, y = wine.X, wine.y
    peer = partial(run_activeml, GreedySamplingTarget(n_GSx_samples=11), Ridge(0.01), X, y, 60)
    yield compare_timings(
        "iGS `run`, white wine, 60 labels", partial(run_fewfit, X, y, "igs", 60), {"scikit-activeml": peer}
    )
    peer = partial(run_activeml, ExpectedModelChangeMaximization(4), Ridge(0.01), X, y, 14, 11)
    yield compare_timings(
        "EMCM `run`, white wine, 14 labels", partial(run_fewfit, X, y, "emcm", 14), {"scikit-activeml": peer}
    )
    big, wide = generate_pool("clustered", 10**5, 16), generate_pool("Gaussian", 2000, 500)
    for name, Z, labels in (
        ("white wine", X, y),
        ("100,000 x 16, clustered", big, np.sin(big[:, 0])),
        ("2,000 x 500", wide, wide[:, 0]),
    ):
        for strategy in PAPER_STRATEGIES[1:] if Z is X else ("qbc", "igs"):
            reference = partial(oracles.select, strategy, Z, labels, 60, np.random.default_rng(0))
            yield compare_timings(
                f"`{strategy}` `run`, {name}, 60 labels",
                partial(run_fewfit, Z, labels, strategy, 60),
                {"plain NumPy": reference},
            )
    yield compare_timings(
        "`lcmd` `run`, white wine, 60 labels",
        partial(run_fewfit, X, y, "lcmd", 60),
        {"plain NumPy": partial(oracles.select_lcmd, X, 60)},
    )
    for strategy in ("random", "rd_igs", "irdm", "fw_igs", "bait"):
        yield Timing(
            f"`{strategy}` `run`, white wine, 60 labels",
            measure_seconds(partial(run_fewfit, X, y, strategy, 60)),
        )

    forest = RandomForestRegressor(30, random_state=0)
    peer = partial(run_activeml, GreedySamplingTarget(n_GSx_samples=11), forest, X, y, 60)
    yield compare_timings(
        "iGS `run` with a random forest, white wine",
        partial(run_fewfit, X, y, "igs", 60, forest),
        {"scikit-activeml": peer},
    )
    reference = partial(
        oracles.select, "qbc", X, y, 30, np.random.default_rng(0), lambda X, y: forest.fit(X, y).predict
    )
    row = compare_timings(
        "QBC `run` with a random forest, 30 labels",
        partial(run_fewfit, X, y, "qbc", 30, forest),
        {"plain NumPy": reference},
    )
    row.note = "both spend their time in the forest"
    yield row
    seconds, peak = measure_subprocess(MILLION_ROW_SETUP + "L(X, 'igs').run(y, 200)")
    yield Timing(
        "iGS, 1,000,000 x 16, 200 labels, whole process",
        seconds,
        note=f"peak {peak:.0f} MB",
    )


def _measure_auto() -> Iterator[Timing]:
    def query_batch(X: np.ndarray, y: np.ndarray) -> object:
        learner = ActiveLearner(X)
        learner.tell(range(len(y)), y)
        return learner.ask(8)

    def query_most_uncertain(X: np.ndarray, y: np.ndarray) -> object:
        kernel = kernels.ConstantKernel() * kernels.Matern(np.ones(X.shape[1])) + kernels.WhiteKernel()
        process = GaussianProcessRegressor(kernel, normalize_y=True).fit(X[: len(y)], y)
        return process.predict(X, return_std=True)[1].argsort()[-8:]

    for n, k in ((5000, 100), (10**6, 100), (5000, 2000)):
        X = generate_pool("Gaussian", n, 16)
        y = np.sin(X[:k, 0]) + X[:k, 1] + np.random.default_rng(1).normal(0, 0.1, k)
        row = Timing(
            f"`auto` `ask(8)` on a new learner, {n:,} x 16, {k:,} labels",
            measure_seconds(partial(query_batch, X, y)),
        )
        if k == 100:
            row.peer, row.peer_seconds = (
                "scikit-learn's Gaussian process",
                measure_seconds(partial(query_most_uncertain, X, y)),
            )
        if n == 10**6:
            peak = measure_subprocess(MILLION_ROW_SETUP + "a = L(X); a.tell(range(100), y[:100]); a.ask(8)")[
                1
            ]
            row.note = f"peak {peak:.0f} MB"
        yield row


def _measure_campaign_calls() -> Iterator[Timing]:
    """Time the Gaussian process calls that a campaign makes, each on a new learner with 60 labels."""

    def make_learner(X: np.ndarray, failures: int = 0, **options: Any) -> ActiveLearner:
        Y = pd.DataFrame({"a": np.sin(X[:60, 0]) + X[:60, 1], "b": X[:60, 1] * X[:60, 2]})
        learner = ActiveLearner(X, **options)
        learner.tell(
            range(60), Y if isinstance(options.get("goal"), dict) or "targets" in options else Y["a"]
        )
        learner.skip(60 + np.flatnonzero(X[60:1000, 3] > 1)[:failures])
        return learner

    two_goals = {"a": "max", "b": "min"}
    calls: dict[str, Callable[[np.ndarray], object]] = {
        "`ask(8)` after 10 failures": lambda X: make_learner(X, 10).ask(8),
        "`ask(8)`, two results": lambda X: make_learner(X, targets=["a", "b"]).ask(8),
        "`ask(8)`, one goal": lambda X: make_learner(X, goal="max").ask(8),
        "`ask(8)`, two goals": lambda X: make_learner(X, goal=two_goals).ask(8),
        "`best(5)`, two goals": lambda X: make_learner(X, goal=two_goals).best(5),
        "`chance_better_remains()`": lambda X: make_learner(X, goal="max").chance_better_remains(),
        "`forecast(60)`": lambda X: make_learner(X).forecast(60),
        "`explain()`": lambda X: make_learner(X).explain(),
    }
    small, middle, large = (generate_pool("Gaussian", n, 16) for n in (1000, 10**5, 10**6))
    for name, call in calls.items():
        durations = (format_duration(measure_seconds(partial(call, X), repeats=1)) for X in (middle, large))
        note = "{} at 100,000 rows, {} at 1,000,000".format(*durations)
        yield Timing(
            f"`auto` {name}, 1,000 x 16", measure_seconds(partial(call, small), time_budget=0.5), note=note
        )
    for workload, code in {
        "one goal, 1,000,000 x 16, 100 labels": "a = L(X, goal='max'); a.tell(range(100), y[:100])",
        "20,000 x 16, 10,000 labels": "a = L(X[:20000]); a.tell(range(10000), y[:10000])",
    }.items():
        seconds, peak = measure_subprocess(f"{MILLION_ROW_SETUP}{code}; a.ask(8)")
        yield Timing(f"`auto` `ask(8)`, {workload}, whole process", seconds, note=f"peak {peak:,.0f} MB")


def _measure_study() -> Iterator[Timing]:
    problems = prepare_problems(None)
    with threadpool_limits(1):
        reference = measure_seconds(
            lambda: [oracles.run_study(p.X, p.y, s, 100) for p in problems.values() for s in PAPER_STRATEGIES]
        )
    compare(runs=1, n_jobs=1)
    ours = measure_seconds(lambda: compare(n_jobs=2, progress=False), repeats=1, time_budget=100)
    process_seconds = measure_subprocess("from fewfit import compare; compare(progress=False)")[0]
    workload = f"`compare`: {len(problems)} sets, 6 strategies, 100 runs, two cores"
    yield Timing(
        workload, ours, "plain NumPy on one core", reference, f"{process_seconds:.1f} s as a new process"
    )
    for name, model in (("a random forest", RandomForestRegressor(10)), ("the built-in model", "auto")):
        workload = f"`compare`: concrete, 6 strategies, 2 runs, {name}"
        yield Timing(
            workload,
            measure_seconds(partial(compare, "concrete", runs=2, model=model, progress=False), repeats=1),
        )


def run_section() -> str:
    return format_timings(
        row
        for measure in (
            _measure_gsx,
            _measure_model_based,
            _measure_auto,
            _measure_campaign_calls,
            _measure_study,
        )
        for row in measure()
    )
