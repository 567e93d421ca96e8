"""The booster's speed against LightGBM, XGBoost and scikit-learn, all with default settings, on two cores."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd
import seaborn as sns
from lightgbm import LGBMClassifier
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.ensemble import AdaBoostClassifier, HistGradientBoostingClassifier
from xgboost import XGBClassifier

from benchmarks import ROOT
from benchmarks.classification_tables import DEVELOPMENT, HELD_OUT, Split, compute_scores, make_splits
from benchmarks.measure import Timing, compare_timings, format_timings, measure_seconds
from fewfit import ConcurrentAdaBoostClassifier
from fewfit.plots.style import apply_style, create_figure, render_png
from fewfit.studies.boosting import generated_table

MIN_LARGE_ROW_COUNT = 50_000  # rows; smaller tables are timed against LightGBM alone
MAX_SKLEARN_CATEGORIES = 255  # HistGradientBoostingClassifier rejects a feature with more categories
PLOTTED_TABLES = ["ggplot2/diamonds", "ggplot2movies/movies", "stevedata/gss_wages", "nycflights13/flights"]

type Factory = Callable[..., BaseEstimator]

make_booster = partial(ConcurrentAdaBoostClassifier, n_jobs=2, random_state=0)
PEERS: dict[str, Factory] = {
    "LightGBM": partial(LGBMClassifier, n_jobs=2, verbose=-1),
    "XGBoost": partial(XGBClassifier, n_jobs=2, enable_categorical=True),
    "HistGradientBoosting": partial(HistGradientBoostingClassifier, random_state=0),
}


def _convert_for_peer(peer: str, X: pd.DataFrame) -> pd.DataFrame:
    """Convert the categorical columns of `X` that `peer` does not support."""
    categories = {name: column.cat for name, column in X.select_dtypes("category").items()}
    if peer == "XGBoost":  # it rejects float categories
        return X.assign(**{name: accessor.rename_categories(str) for name, accessor in categories.items()})
    if peer == "HistGradientBoosting":
        return X.assign(
            **{
                n: accessor.codes
                for n, accessor in categories.items()
                if len(accessor.categories) > MAX_SKLEARN_CATEGORIES
            }
        )
    return X


def _measure_fit(library: str, model: BaseEstimator, split: Split) -> float:
    return measure_seconds(
        partial(model.fit, _convert_for_peer(library, split[0]), split[2]), repeats=3, time_budget=0.5
    )


def measure_default_fits(
    tables: dict[str, Split], make_model: Factory, all_peers: Mapping[str, Factory]
) -> Iterator[Timing]:
    for name, split in sorted(tables.items(), key=lambda item: len(item[1][0])):
        train, test, *_ = split
        peers = list(all_peers) if len(train) + len(test) >= MIN_LARGE_ROW_COUNT else ["LightGBM"]
        times = {peer: _measure_fit(peer, all_peers[peer](), split) for peer in peers}
        fastest = min(times, key=times.__getitem__)
        workload = f"`fit`, {name}, {len(train):,} x {train.shape[1]}"
        yield Timing(workload, _measure_fit("fewfit", make_model(), split), fastest, times[fastest])


def _generate_bag_of_words() -> tuple[sparse.csr_matrix, np.ndarray]:
    rng, n, d = np.random.default_rng(0), 20_000, 59_794
    rows, words = np.arange(40 * n) // 40, (d ** rng.random(40 * n)).astype(int)
    X = sparse.csr_matrix((np.ones(40 * n), (rows, words)), (n, d))
    margin = X @ (rng.normal(size=d) * (rng.random(d) < 0.3)) + rng.normal(size=n)
    return X, margin > np.median(margin)


def _measure_generated_tables() -> Iterator[Timing]:
    # Compile the sparse kernels first: `measure_seconds` would report a warm-up of over four seconds.
    ConcurrentAdaBoostClassifier(n_estimators=1).fit(*_generate_bag_of_words())
    X, y = generated_table()
    yield compare_timings(
        "`fit`, `discrete` at s = 1%, generated 433,043 x 10",
        partial(make_booster(algorithm="discrete", subsample=0.01).fit, X, y),
        {"scikit-learn's AdaBoost": partial(AdaBoostClassifier().fit, X, y)},
    )
    for name, (features, labels), peers, sizes in (
        ("generated", (X, y), list(PEERS), [10**6, 1]),
        ("generated sparse", _generate_bag_of_words(), ["LightGBM"], [10**5]),
    ):
        (n, d), ours, peer_models = features.shape, make_booster(), {peer: PEERS[peer]() for peer in peers}
        fits = {peer: partial(model.fit, features, labels) for peer, model in peer_models.items()}
        yield compare_timings(f"`fit`, {name} {n:,} x {d:,}", partial(ours.fit, features, labels), fits)
        for size in sizes:
            rows = features[np.arange(size) % n]
            calls = {peer: partial(model.predict_proba, rows) for peer, model in peer_models.items()}
            yield compare_timings(
                f"`predict_proba`, {name} {size:,} x {d:,}", partial(ours.predict_proba, rows), calls
            )


def _measure_time_and_loss(library: str, model: BaseEstimator, split: Split) -> tuple[str, float, float]:
    seconds = _measure_fit(library, model, split)
    return (
        library,
        seconds,
        compute_scores(split[3], model.predict_proba(_convert_for_peer(library, split[1])))[1],
    )


@apply_style
def _plot_loss_against_time(tables: dict[str, Split]) -> Figure:
    figure = create_figure(3.2 * len(PLOTTED_TABLES), 3.6)
    for ax, name in zip(figure.subplots(1, len(PLOTTED_TABLES)), PLOTTED_TABLES, strict=True):
        points = [_measure_time_and_loss("fewfit, default", make_booster(), tables[name])]
        for peer in ("LightGBM", "XGBoost"):
            points += [
                _measure_time_and_loss(peer, PEERS[peer](n_estimators=n), tables[name])
                for n in (25, 50, 100, 200)
            ]
        tidy = pd.DataFrame(points, columns=["library", "seconds to fit", "test log loss"])
        sns.lineplot(
            tidy, x="seconds to fit", y="test log loss", hue="library", marker="o", sort=False, ax=ax
        )
        ax.set(xlim=(0, None), title=name.split("/")[1])
        ax.get_legend().remove()
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.suptitle(
        "Lower and further left is better. The peers have 25, 50, 100 (their default) and 200 rounds"
    )
    return figure


def run_section() -> str:
    tables = {table.name: make_splits(table)[0] for table in DEVELOPMENT + HELD_OUT}
    text = format_timings([*measure_default_fits(tables, make_booster, PEERS), *_measure_generated_tables()])
    (ROOT / "docs" / "accuracy_against_time.png").write_bytes(render_png(_plot_loss_against_time(tables)))
    return text
