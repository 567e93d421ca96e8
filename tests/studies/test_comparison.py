import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error, r2_score

import oracles
from fewfit import compare, load_dataset
from fewfit._files import get_resource_directory
from fewfit._validation import to_seed
from fewfit.active.ridge import PaperRidge
from fewfit.data.datasets import GREEDY_DATASETS, load_published_table, try_load_datasets
from fewfit.studies import agreement, metrics
from fewfit.studies.protocol import Problem
from fewfit.studies.result_store import ResultSet, find_results, read_results
from fewfit.studies.significance import dunn


@pytest.fixture(scope="module")
def stored_curves():
    return pd.read_parquet(get_resource_directory("figures") / "greedy_curves.parquet")


@pytest.mark.slow
def test_compare_curve_is_independent_of_other_conditions():
    alone = compare({"mine": load_dataset("concrete_cs")}, ["qbc", "auto"], 3, n_jobs=1)
    alone = alone.drop(columns="dataset")
    combined = compare(["concrete_flow", "concrete_cs"], ["qbc", "igs", "auto"], 4, n_jobs=2)
    combined = combined.query("dataset == 'concrete_cs' and strategy != 'igs' and run < 3").drop(
        columns="dataset"
    )
    pd.testing.assert_frame_equal(alone, combined.reset_index(drop=True), check_exact=True)
    assert list(alone.columns[-4:]) == ["run", "k", "rmse", "cc"]
    assert set(alone["k"]) == set(range(7, 22))
    assert compare("concrete_cs", "qbc", 1, random_state=1)["rmse"][0] != alone["rmse"][0]


def test_compare_matches_reference_protocol():
    problem = Problem.from_data(*load_dataset("auto_mpg"))
    learner, y_pool = problem.start_run(to_seed(0), 0, "igs", None)
    expected = []

    def record_scores(queries, f):
        f = np.where(np.isin(np.arange(len(f)), queries), y_pool, f)
        expected.append((np.sqrt(np.mean((f - y_pool) ** 2)), np.corrcoef(f, y_pool)[0, 1]))

    oracles.select("igs", learner.pool.X, y_pool, 60, watch=record_scores)
    assert len(y_pool) == 314
    np.testing.assert_allclose(compare("auto_mpg", "igs", 1)[["rmse", "cc"]], expected)


@pytest.mark.slow
def test_compare_reproduces_committed_curves(stored_curves):
    """Covers the bundled data sets, and the downloadable ones that are cached."""
    recomputed = compare(try_load_datasets(GREEDY_DATASETS)[0], runs=3, n_jobs=1)
    committed = stored_curves[
        (stored_curves["run"] < 3) & stored_curves["dataset"].isin(recomputed["dataset"].unique())
    ]
    assert recomputed["dataset"].nunique() >= 9
    np.testing.assert_allclose(committed[["rmse", "cc"]], recomputed[["rmse", "cc"]], rtol=0.003)


def test_run_aucs_match_reference_within_sampling_error(stored_curves, get_external_path):
    reference = pd.read_csv(get_external_path("reference/auc.csv"), index_col=["metric", "dataset"])
    for metric in metrics.METRICS:
        runs = metrics.run_aucs(stored_curves, metric)
        auc = metrics.aggregate_runs(runs)
        error = (runs - auc.mul(runs["random"], axis=0, level="dataset")).groupby("dataset").sem()
        z = ((auc - reference.loc[metric]) / (np.sqrt(2) * error)).drop(columns="random")
        assert z.abs().max().max() < 4
        assert np.sqrt((z**2).mean().mean()) < 1.6
        np.testing.assert_allclose(auc.mean(), reference.loc[metric].mean(), atol=0.02)


def test_compare_holdout_scores_rows_outside_pool():
    problem = Problem.from_data(*load_dataset("yacht"), budget=12)
    learner, y_pool = problem.start_run(to_seed(0), 0, "igs", None)
    queries, pool = learner.run(y_pool, 12), learner.pool.X
    is_holdout = ~(problem.X[:, None] == pool).all(axis=2).any(axis=1)
    errors = (
        PaperRidge().fit(pool[queries], y_pool[queries]).predict(problem.X[is_holdout])
        - problem.y[is_holdout]
    )
    actual = compare("yacht", "igs", 1, budget=12, evaluate="holdout", metrics=[mean_absolute_error]).iloc[-1]
    assert is_holdout.sum() == 62
    assert actual["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert actual["mean_absolute_error"] == pytest.approx(np.abs(errors).mean())


def test_ranks_keep_direction_of_negative_custom_metric():
    curves = compare("wine_red", ["random", "igs"], 10, budget=20, metrics=r2_score)
    assert curves.groupby("strategy")["r2_score"].mean().is_monotonic_decreasing
    assert curves.query("strategy == 'random'")["r2_score"].mean() < 0
    assert metrics.ranks(metrics.normalised_auc(curves, "r2_score")).loc["wine_red", "igs"] == 1
    with pytest.raises(ValueError, match="name it 'r2_score'"):
        compare("yacht", metrics={"r2": r2_score})


def test_summaries_separate_models():
    options = {"runs": 2, "budget": 9}
    mixed = compare("yacht", ["random", "auto"], **options)
    assert list(metrics.normalised_auc(mixed)) == ["random + ridge", "auto + auto"]
    both = compare("yacht", ["random", "igs"], model={"loose": "ridge", "tight": PaperRidge(5)}, **options)
    tight = compare("yacht", ["random", "igs"], model=PaperRidge(5), **options)
    assert set(tight["model"]) == {"ridge (λ = 5)"}
    assert list(metrics.normalised_auc(tight)) == ["random", "igs"]
    for transform in (lambda curves: curves, lambda curves: metrics.over_datasets(curves, "all")):
        actual = metrics.mean_curves(transform(both)).query("strategy == 'igs + tight'")
        expected = metrics.mean_curves(transform(tight)).query("strategy == 'igs'")
        assert actual["rmse"].tolist() == expected["rmse"].tolist()
    with pytest.raises(ValueError, match=r"duplicate .* rows: \('yacht', 'random', 0, 6\)"):
        metrics.normalised_auc(both.drop(columns=["model", "penalty"]))


def test_compare_marks_only_unmodified_datasets_as_built_in():
    X, y = load_dataset("concrete")
    curves = compare(["yacht", {"concrete": (X, y + 1), "cps": load_dataset("cps")}], "gsx", 1)
    assert list(curves["dataset"].unique()) == ["yacht", "concrete", "cps"]
    assert curves.attrs["settings"]["built_in"] == ["yacht", "cps"]


def test_compare_accepts_custom_strategy_model_budget_and_batch():
    def score_prediction(pool):
        return pool.predictions

    curves = compare("yacht", [score_prediction, "gsx"], 2, model=Ridge(), budget=15, batch=4)
    assert set(curves["strategy"]) == {"score_prediction", "gsx"}
    assert curves["k"].max() == 15
    single = compare("yacht", [score_prediction, "gsx"], 2, model=Ridge(), budget=15)
    same = (curves["rmse"] == single["rmse"]).groupby(curves["strategy"]).all()
    assert same.to_dict() == {"gsx": True, "score_prediction": False}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["yatch"],), "Did you mean 'yacht'"),
        (({"mine": (np.eye(6), [1, 2, 3, 4, 5, np.nan])},), "'mine'.*NaN at position 5"),
        (("yacht", [lambda pool: 0, lambda pool: 1]), "strategies has duplicate names"),
        (("yacht", "igs", 0), "runs must be"),
        ((["yacht", {"yacht": (np.eye(6), range(6))}],), "duplicate name 'yacht'"),
    ],
)
def test_compare_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        compare(*arguments)


def test_ranks_reproduce_published_average_ranks():
    for _, table in load_published_table(2).groupby("metric"):
        table = table.drop(columns="metric").set_index("dataset")
        pd.testing.assert_frame_equal(metrics.ranks(table.drop("average")), table, check_index_type=False)


def test_dunn_is_one_sided():
    per_run = pd.DataFrame({"a": [1, 2, 4, 6.0], "b": [3, 5, 7, 8.0]})
    z = (23 / 4 - 13 / 4) / np.sqrt(8 * 9 / 12 * (1 / 4 + 1 / 4))
    assert dunn(per_run).loc["a", "b"] == pytest.approx(stats.norm.sf(z))


def test_claims_fail_on_swapped_strategies(stored_curves):
    subset = stored_curves.query("run < 20")
    swapped = subset.assign(strategy=subset["strategy"].replace({"igs": "random", "random": "igs"}))
    for curves, held in ((subset, True), (swapped, False)):
        verdicts = agreement.claims(curves).set_index("claim")["held"]
        assert verdicts.filter(regex="^(igs has a lower|RMSE of igs|on average)").tolist() == [held] * 3


def test_summary_at_k_equals_study_with_budget_k():
    full, truncated = (compare(["yacht", "concrete_cs"], ["random", "igs"], 3, budget=K) for K in (30, 12))
    actual = ResultSet(full, "", {}, {}).get_summary(("igs",), "cc", 12).auc
    np.testing.assert_allclose(actual, metrics.normalised_auc(truncated, "cc")[["igs"]])


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(("dropped", "model"), [([], "ridge"), (["model"], "model not recorded")])
def test_read_results_opens_curves_with_and_without_model_column(suffix, dropped, model, tmp_path):
    curves = compare("yacht", ["random", "igs"], 2, budget=9)
    curves = curves[["dataset", "strategy", "model", "run", "k", "rmse", "cc"]]  # without setting columns
    file = tmp_path / f"saved.{suffix}"
    getattr(curves.drop(columns=dropped), f"to_{suffix}")(file, index=False)
    (results,) = read_results(file)
    assert results.models == [model]
    pd.testing.assert_frame_equal(results.curves, curves.assign(model=model), check_like=True)
    pd.testing.assert_frame_equal(
        results.get_summary(("random", "igs"), "rmse", 9).auc, metrics.normalised_auc(curves)
    )
    assert (find_results(tmp_path)[0].file == file) == (suffix == "parquet")


def test_run_aucs_sum_shuffled_curves_of_unequal_length(stored_curves):
    curves = stored_curves.query("run < 3").sample(frac=1, random_state=0).astype({"rmse": float})
    auc = curves.pivot_table("rmse", ["dataset", "run"], "strategy", aggfunc="sum")
    expected = auc.div(auc["random"].groupby("dataset").transform("mean"), axis=0)
    actual = metrics.run_aucs(curves, "rmse")
    assert list(actual) == list(curves["strategy"].unique())
    pd.testing.assert_frame_equal(actual, expected, check_like=True, rtol=1e-12)
