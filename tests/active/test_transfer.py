"""Transfer learning from `sources`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fewfit import ActiveLearner
from fewfit.active import sources as sources_module
from fewfit.active.registry import CLASSIFICATION_STRATEGIES, STRATEGIES
from fewfit.gp.process import GaussianProcess


def make_task(row_count, seed, ligands="ABC"):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((row_count, 3)), columns=["a", "b", "c"])
    X["ligand"] = rng.choice(list(ligands), row_count)
    y = np.sin(5 * X.a) + 2 * X.b * X.c + (X.ligand == "B") + rng.normal(0, 0.05, row_count)
    return X, y


X, y = make_task(150, 0)
X_old, y_old = make_task(80, 1)
SOURCES = [(X_old, 40 * y_old + 300)]
y_shuffled = np.random.default_rng(0).permutation(y_old)


def fit_learner(sources, label_count=8, labels=y, **options):
    learner = ActiveLearner(X, sources=sources, **options)
    learner.tell(range(label_count), labels[:label_count])
    return learner


def compute_rmse(sources, label_count=8, **options):
    return np.sqrt(np.mean((fit_learner(sources, label_count, **options).predict() - y) ** 2))


@pytest.mark.parametrize("model", ["auto", "ridge", Ridge()])
def test_source_with_other_units_reduces_error(model):
    assert compute_rmse(SOURCES, model=model) < 0.5 * compute_rmse(None, model=model)


@pytest.mark.parametrize(
    "source",
    [
        make_task(80, 1, ligands="BCDE"),
        (X_old.drop(columns="c"), y_old),
        (X_old.assign(humidity=np.random.default_rng(2).random(80), plate=list("pq") * 40), y_old),
        (X_old[["ligand", "c", "b", "a"]], y_old[::-1]),
        (X_old, y_old.mask(y_old.index % 5 == 0)),
        (X_old, y_old.astype(object).mask(y_old < 0, "<0")),
        (X_old.to_numpy(), y_old.to_numpy()),
    ],
    ids=["levels", "missing column", "extra columns", "order", "missing labels", "censored", "arrays"],
)
def test_source_with_other_layout_reduces_error(source):
    assert compute_rmse([source]) < 0.7 * compute_rmse(None)


def test_source_prediction_is_independent_of_feature_scaling():
    scaled, raw = (ActiveLearner(X, sources=SOURCES, scale=scale).predict() for scale in (True, False))
    np.testing.assert_allclose(scaled, raw, rtol=1e-4)


def test_predict_without_labels_uses_source_units():
    assert ActiveLearner(X, sources=SOURCES).predict().mean() == pytest.approx(40 * y.mean() + 300, rel=0.03)


@pytest.mark.parametrize(("goal", "sign"), [("max", 1), ("min", -1)])
def test_first_batch_follows_source(goal, sign):
    ids = ActiveLearner(X, goal=goal, sources=SOURCES).ask(4)
    assert (sign * y).rank(pct=True)[ids].mean() > 0.8


def test_first_batch_follows_source_outside_bounds():
    ids = ActiveLearner(X, goal="max", bounds=(-2, 5), sources=SOURCES).ask(4)
    assert y.rank(pct=True)[ids].mean() > 0.8


def test_source_weights_ignore_disjoint_feature_range():
    learner = ActiveLearner(X.assign(day=X.index + 50_000), sources=[(X_old.assign(day=X_old.index), y_old)])
    learner.run(y, 8)
    assert learner.source_weights[0] > 0.6


def test_best_lists_only_pool_rows():
    learner = ActiveLearner(X.set_axis(X.index + 1000), goal="max", sources=SOURCES)
    learner.run(y.to_numpy(), 4)
    assert len(learner.labelled) == 4
    assert learner.best().index.min() >= 1000


@pytest.mark.parametrize(
    "labels", [y_shuffled, -y_old, np.cos(7 * X_old.c)], ids=["shuffled", "flipped", "other"]
)
def test_misleading_source_costs_little(labels):
    assert compute_rmse([(X_old, labels)], 16) < 1.05 * compute_rmse(None, 16)


def test_source_weights_identify_related_source():
    sources = {"noise": (X_old, y_shuffled), "related": SOURCES[0], "other": (X_old, np.cos(7 * X_old.c))}
    weights = fit_learner(sources, 16).source_weights
    assert weights["related"] > 0.7
    assert weights[["noise", "other"]].abs().max() < 0.1


def test_source_weights_are_negative_for_flipped_source():
    assert fit_learner([(X_old, -y_old)], 16).source_weights[0] < -0.7


def test_source_weights_are_empty_without_sources():
    assert ActiveLearner(X, sources=[]).source_weights.empty


@pytest.mark.parametrize("labels", [y_old, y_shuffled], ids=["related", "shuffled"])
def test_intervals_with_source_are_calibrated(labels):
    low, high = fit_learner([(X_old, labels)], 24).predict_interval()
    assert 0.75 < y.between(low, high)[24:].mean() < 0.99


def test_cross_validate_reflects_source():
    errors = [
        fit_learner(s, 12).cross_validate().eval("prediction - measured").std() for s in (SOURCES, None)
    ]
    assert errors[0] < 0.5 * errors[1]


def test_sources_apply_per_target():
    sources = {"old": (X_old, pd.DataFrame({"yield": y_old, "colour": "red"}))}
    labels = pd.DataFrame({"yield": y, "impurity": X.c})
    learner = fit_learner(sources, labels=labels, goal={"yield": "max", "impurity": (None, 0.9)})
    assert learner.source_weights.loc["old", "yield"] > 0.7
    assert np.isnan(learner.source_weights.loc["old", "impurity"])
    assert y[learner.ask(2)].min() > y.quantile(0.8)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_strategy_with_source_queries_distinct_rows(strategy):
    learner = ActiveLearner(X, strategy, sources=SOURCES)
    for _ in range(2):
        learner.tell(ids := learner.ask(3), y[ids])
    assert len(set(learner.labelled)) == 6


def test_gsy_with_source_needs_no_initial_labels():
    ids = ActiveLearner(X, "gsy", sources=SOURCES).ask(3)
    assert np.ptp(y[ids]) > 0.85 * np.ptp(y)


def test_custom_strategy_with_source_has_labels():
    learner = ActiveLearner(X, lambda pool: pool.predictions - pool.y.max(), sources=SOURCES)
    assert len(learner.ask(3)) == 3


def test_pipeline_on_raw_table_uses_source():
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["ligand"])), Ridge()
    )
    assert compute_rmse(SOURCES, model=model) < 0.5 * compute_rmse(None, model=model)


def test_learner_with_source_survives_pickling():
    learner = fit_learner(SOURCES, goal="max")
    assert pickle.loads(pickle.dumps(learner)).ask(3) == learner.ask(3)


def test_large_source_is_partitioned(monkeypatch):
    monkeypatch.setattr(sources_module, "EXPERT_SIZE", 70)
    assert compute_rmse([make_task(200, 1)]) < 0.5 * compute_rmse(None)


def to_classes(values):
    return pd.cut(values, [-9, 0.5, 1.5, 9], labels=["low", "medium", "high"]).astype(str)


def compute_accuracy(source_labels, label_count, **options):
    sources = None if source_labels is None else [(X_old, source_labels)]
    learner = fit_learner(sources, label_count, to_classes(y), task="classification", **options)
    return (learner.predict() == to_classes(y)).mean()


@pytest.mark.parametrize("model", ["auto", LogisticRegression()])
def test_class_source_raises_accuracy(model):
    assert compute_accuracy(to_classes(y_old), 8, model=model) > compute_accuracy(None, 8, model=model) + 0.05


def test_flipped_class_source_costs_little():
    assert compute_accuracy(to_classes(2 - y_old), 24) > compute_accuracy(None, 24) - 0.03


@pytest.mark.parametrize("strategy", CLASSIFICATION_STRATEGIES)
def test_class_strategy_with_source_queries_distinct_rows(strategy):
    learner = ActiveLearner(X, strategy, task="classification", sources=[(X_old, to_classes(y_old))])
    for _ in range(2):
        learner.tell(ids := learner.ask(3), to_classes(y)[ids])
    assert len(set(learner.labelled)) == 6


def test_first_batch_follows_source_to_goal_class():
    learner = ActiveLearner(X, goal="high", task="classification", sources=[(X_old, to_classes(y_old))])
    assert (to_classes(y)[learner.ask(3)] == "high").all()


def test_binary_numeric_target_uses_source():
    labels = (y > 1) * 1.0
    predictions = [fit_learner(s, labels=labels).predict() for s in ([(X_old, (y_old > 1) * 1.0)], None)]
    assert np.mean((predictions[0] - labels) ** 2) < 0.8 * np.mean((predictions[1] - labels) ** 2)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ((X_old.add_prefix("old_"), y_old), "None of its columns"),
        ((X_old, y_old * 0), "two distinct values"),
        ((X_old, y_old.to_numpy()[:5]), "5 values"),
        ((X_old.assign(a="high"), y_old), "'a' contains text"),
        (make_task(10_001, 1), "limit is 10,000"),
    ],
)
def test_sources_rejects_invalid_source(source, message):
    with pytest.raises(ValueError, match=f"source 'old'.*{message}"):
        ActiveLearner(X, sources={"old": source})


def test_sources_rejects_bare_pair():
    with pytest.raises(TypeError, match="pair"):
        ActiveLearner(X, sources=(X_old, y_old))


def test_sources_rejects_custom_surrogate():
    with pytest.raises(TypeError, match="Surrogate"):
        ActiveLearner(X, model=GaussianProcess(np.eye(6)), sources=SOURCES)
