"""The claims of notebooks 05 and 08, tested by executing their cells. The notebooks show seed 0."""

import nbformat
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from fewfit import ActiveLearner, load_dataset
from fewfit._files import get_resource_directory
from fewfit.plots import lessons as plots
from fewfit.report import Report
from fewfit.studies.lessons import best_so_far, published_arylation
from fewfit.studies.optimization import compute_progress

SEEDS = range(5)


def run_cells(notebook, first, stop, **parameters):
    """Execute the setup and the cells between two headings without plotting, and return the namespace."""
    cells = nbformat.read(get_resource_directory("notebooks") / f"{notebook}.ipynb", 4).cells
    start, end = (
        [cell.source.startswith(f"## {heading}") for cell in cells].index(True) for heading in (first, stop)
    )
    scope = {}
    with pytest.MonkeyPatch.context() as patch:
        for saver in ("figure", "show", "data", "record"):
            patch.setattr(Report, saver, lambda *_, **__: None)
        for figure in ("bands", "messy_campaign", "replay", "trade_off"):
            patch.setattr(plots, figure, lambda *_: None)
        for cell in cells[:3] + cells[start:end]:
            if cell.cell_type == "code":
                exec(cell.source, scope)
                scope |= parameters
    return scope


def is_robust(by_seed):
    """Whether a claim holds for seed 0 and for at least 80% of the seeds."""
    return by_seed[0] and np.mean(by_seed) >= 0.8


@pytest.fixture(scope="module")
def process_lessons():
    return [
        run_cells("05_auto_strategy", "A Gaussian", "When a campaign", random_state=seed) for seed in SEEDS
    ]


@pytest.fixture(scope="module")
def robustness_lessons():
    return [
        run_cells("05_auto_strategy", "When a campaign", "Is it the picks", random_state=seed)
        for seed in SEEDS
    ]


@pytest.fixture(scope="module")
def optimization_lessons():
    return [run_cells("08_find_the_best", "Expected", "A real campaign", random_state=seed) for seed in SEEDS]


def test_notebook_05_query_is_not_at_widest_interval(process_lessons):
    for lesson in process_lessons:
        half_width = lesson["half_width"]
        assert half_width[lesson["known"]].max() < half_width.max() / 5
        assert half_width.argmax() == 100
        assert 70 < lesson["score"].argmax() < 95


def test_notebook_05_score_is_independent_of_labels(process_lessons):
    lesson = process_lessons[0]
    mean, covariance = lesson["posterior"](lesson["known"], -lesson["y"])
    assert np.allclose(mean, -lesson["mean"])
    assert np.allclose(lesson["variance_reduction"](covariance), lesson["score"])


def test_notebook_05_short_length_scale_flattens_posterior():
    lesson = run_cells("05_auto_strategy", "A Gaussian", "When a campaign", length=0.05)
    x, known = lesson["x"], lesson["known"]
    is_distant = abs(x[:, None] - x[known]).min(axis=1) > 0.5
    assert np.allclose(lesson["mean"][is_distant], lesson["y"][known].mean(), atol=0.02)
    assert lesson["score"][is_distant].min() > 0.9 * lesson["score"].max()


def test_notebook_05_outlier_is_flagged_and_harmless(robustness_lessons):
    assert is_robust([lesson["corrupted"].suspects == [lesson["row"]] for lesson in robustness_lessons])
    assert is_robust(
        [lesson["compute_rmse"](lesson["corrupted"]) < 1.3 * lesson["clean"] for lesson in robustness_lessons]
    )


def test_notebook_05_small_error_is_unflagged_and_harmless(robustness_lessons):
    for lesson in robustness_lessons:
        rows, strength = lesson["corrupted"].labelled, lesson["strength"]
        learner = ActiveLearner(lesson["X"])
        learner.tell(rows, strength[rows])
        learner.tell(lesson["row"], 1.02 * strength[lesson["row"]])
        assert lesson["row"] not in learner.suspects
        assert lesson["compute_rmse"](learner) < 1.15 * lesson["clean"]


def test_notebook_05_auto_avoids_failures_unlike_gsx(robustness_lessons):
    for lesson in robustness_lessons:
        assert 5 * len(lesson["learners"]["auto"].skipped) < len(lesson["learners"]["gsx"].skipped)
        chance = lesson["rows"]["chance"]
        assert chance[lesson["failure_mask"]].mean() > 3 * chance[~lesson["failure_mask"]].mean()


def test_notebook_05_forecast_error_follows_initial_error(robustness_lessons):
    ratios = np.array(
        [lesson["errors"]["forecast"] / lesson["errors"]["true"] for lesson in robustness_lessons]
    )
    assert is_robust((abs(np.log2(ratios)) < 1).all(axis=1))
    assert np.corrcoef(ratios[:, 0], ratios[:, 1:].mean(axis=1))[0, 1] > 0.5


def test_notebook_08_scores_have_two_peaks(optimization_lessons):
    for lesson in optimization_lessons:
        for score in (lesson["score"], np.nan_to_num(lesson["learner"].scores)):
            hill, valley, gap = (score[rows].max() for rows in (slice(30), slice(34, 48), slice(57, 100)))
            assert 5 * valley < min(hill, gap)


def test_notebook_08_optimization_trades_accuracy_for_optimum(optimization_lessons):
    top_counts, error = {}, {}
    for mode in ("Learning", "Seeking"):
        views = [lesson["views"][mode] for lesson in optimization_lessons]
        top_counts[mode] = np.array([view["measured"][view["y"].nlargest(10).index].sum() for view in views])
        error[mode] = np.array([np.mean((view["prediction"] - view["y"]) ** 2) for view in views])
    assert is_robust(top_counts["Seeking"] > top_counts["Learning"] + 1)
    assert error["Seeking"].mean() > error["Learning"].mean()


def test_notebook_08_probability_and_expected_improvement_differ(optimization_lessons):
    mean, std = np.array([9, 10.1]), np.array([2, 0.1])
    assert norm.sf(10, mean, std).round(2).tolist() == [0.31, 0.84]
    assert optimization_lessons[0]["expected_improvement"](mean, std, 10).round(2).tolist() == [0.40, 0.11]


def test_notebook_08_queries_concentrate_at_goal_value(optimization_lessons):
    views = [optimization_lessons[0]["campaign"](seed, 0.2) for seed in SEEDS]
    near = [abs(view["y"] - 0.2) < 0.2 for view in views]
    assert is_robust(
        [rows[view["measured"]].mean() > 1.5 * rows.mean() for rows, view in zip(near, views, strict=True)]
    )


def test_notebook_08_offline_fallback_is_announced(monkeypatch, tmp_path, capsys):
    monkeypatch.delenv("FEWFIT_DATA", raising=False)
    monkeypatch.setenv("FEWFIT_OFFLINE", "1")
    monkeypatch.setenv("FEWFIT_CACHE", str(tmp_path))
    lesson = run_cells("08_find_the_best", "A real campaign", "What we found", runs=2, budget=14, n_jobs=1)
    assert capsys.readouterr().out.count("The concrete mixes stand in") == 2
    assert list(lesson["best_values"]) == ["random", "auto"]
    assert list(lesson["best_values"].index) == [10, 14]
    rows, learner = lesson["rows"], lesson["learner"]
    assert rows["measured"].sum() == 14
    assert rows["measured"][rows["found"]].all()
    cheaper = rows.index[rows["cement"] < rows["cement"][rows["measured"]].min()]
    assert (learner.chance_of_improving(list(cheaper)) == 1).all()


def test_known_constraint_is_never_violated():
    X, strength = load_dataset("concrete")
    limit = X["cement"].median()
    learner = ActiveLearner(X, goal={"strength": "max", "cement": (None, limit)})
    rows = learner.run(strength.to_frame(), 16)
    assert (X["cement"][rows] <= limit).all()
    best = learner.best(3)[:3]
    assert best.index[0] == strength[rows].idxmax()
    assert best["strength measured"].tolist() == strength[best.index].tolist()


@pytest.mark.parametrize("goal", ["max", "min"])
@pytest.mark.parametrize("values", [[5, 1, 9, 4, 2, 7, 3], [9, 9, 9, 9, 1, 9, 4], [1, 1, 4, 1, 9, 1, 1]])
def test_best_so_far_inverts_regret(goal, values):
    y = pd.Series(values, dtype=float)
    points = y.to_numpy()[:, None] * (1 if goal == "max" else -1)
    curves = pd.DataFrame(compute_progress(points, np.ones(len(y), bool), np.arange(len(y))))
    assert np.allclose(best_so_far(curves, y, goal)["best"], y.expanding().agg(goal))


def test_replay_plots_published_results():
    means = pd.DataFrame({"strategy": "auto", "k": [10, 20], "best": [70.0, 90.0]})
    ax = plots.replay(means, "yield", "", published_arylation()).axes[0]
    plotted = {dots.get_label(): dots.get_offsets()[:, 1].tolist() for dots in ax.collections}
    assert plotted["50 chemists (published)"] == [79.8, 88.4, 92.9, 93.7]
    assert plotted["EDBO (published)"] == [74.1, 91.6, 97.5, 98.6]


def test_bands_marks_top_unmeasured_score():
    view = pd.DataFrame({"x": [0, 1, 2], "score": [9.0, 1, 2], "measured": [True, False, False]})
    figure = plots.bands({"": view.assign(y=0, prediction=0, low=-1, high=1)})
    assert figure.axes[1].collections[0].get_offsets().tolist() == [[2, 2]]
