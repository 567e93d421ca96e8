"""These tests trigger the callbacks directly, because papermill does not report their exceptions."""

import numpy as np
import pytest

from fewfit import ActiveLearner, load_dataset
from fewfit.studies.replay import CLASSIC, NEWTON, VOTE
from fewfit.widgets import BeatTheAlgorithm, WatchItBoost, WatchItPick
from fewfit.widgets.game import format_outcome


def test_pick_matches_learner_queries_and_scores(change_control):
    X, y = load_dataset("auto_mpg")
    widget, learner = WatchItPick(X, y, ["gsx", "igs"]), ActiveLearner(X, "igs")
    change_control(widget, widget.K, 11)
    change_control(widget, widget.step_button)
    queried = widget.states["igs"].query("pick > 0").sort_values("pick")
    assert list(queried["id"]) == learner.run(y, 12)
    np.testing.assert_allclose(widget.states["igs"]["score"], learner.scores)
    assert "share their first K0 = 9 picks: GSx, iGS" in widget.status
    assert "two principal components" in widget.status


@pytest.mark.slow
def test_pick_updates_for_every_control(change_control):
    widget = WatchItPick(budget=6)
    for problem in reversed(widget.problem.options):
        change_control(widget, widget.problem, problem)
    change_control(widget, widget.model, "auto")
    for K in (0, 6):
        change_control(widget, widget.K, K)
    for button in widget.toggles.children:
        change_control(widget, button, not button.value)
    for name in widget.toggles.selected:
        change_control(widget, widget.toggles.buttons[name], False)
    assert widget.states == {}
    assert "Switch on a strategy" in widget.status


@pytest.mark.parametrize("feature_count", [1, 2, 5])
def test_pick_draws_decision_regions_of_class_labels(feature_count, change_control):
    X = np.random.default_rng(0).normal(size=(80, 1)) + np.linspace(0, 0.01, 80)[:, None] * range(
        feature_count
    )
    y = np.array(["low", "middle", "high"])[np.digitize(X[:, 0], [-0.5, 0.5])]
    widget = WatchItPick(X, y, "igs")
    plot = widget.chart.tiles[0][1]
    rows, regions = plot.tables["rows"], plot.tables["regions"]
    pairs = rows.merge(regions, "cross").query("left <= across < right and bottom <= up < top")
    drawn_classes = np.take(plot.params["classes"], pairs["class_index_y"])
    assert (drawn_classes == pairs["class"]).mean() > 0.8
    assert rows["misclassified"].mean() == widget.walks["igs"].errors[12]
    change_control(widget, widget.K, 0)
    assert widget.chart.tiles[0][1].tables["regions"].empty


def test_pick_subsamples_large_pool_but_keeps_queries():
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    widget = WatchItPick(X, X.sum(axis=1), "igs")
    tables = widget.chart.tiles[0][0].tables
    assert len(tables["rows"]) < 700
    assert list(tables["queries"]["pick"]) == list(range(1, 13))
    assert "sample of the 20,000 rows" in widget.status


def test_callback_exception_is_displayed_and_raised(change_control):
    def score_or_raise(pool):
        return pool.distance if len(pool.y) < 14 else 1 / 0

    widget = WatchItPick(strategies=[score_or_raise])
    with pytest.raises(ZeroDivisionError):
        widget.K.value = 16
    assert "ZeroDivisionError" in widget.status
    change_control(widget, widget.K, 3)


@pytest.mark.parametrize("widget_class", [WatchItPick, BeatTheAlgorithm, WatchItBoost])
def test_widget_requires_y_with_x(widget_class):
    with pytest.raises(ValueError, match="y is required"):
        widget_class(np.eye(4))


def test_game_replaying_igs_queries_matches_igs_errors(change_control):
    x = np.linspace(0, 1, 40) ** 2
    game = BeatTheAlgorithm(x, x**2, budget=4)
    game.chart.click({"position": 0})
    change_control(game, game.undo_button)
    for row in [*ActiveLearner(x, "igs").run(x**2, 4), 1]:
        game.chart.click({"position": row})
    assert len(game.queries) == 4
    assert game.walks["You"].errors == pytest.approx(game.walks["igs"].errors)
    change_control(game, game.model, "auto")
    change_control(game, game.restart_button)
    assert game.queries == []


def test_game_board_omits_unqueried_labels():
    game = BeatTheAlgorithm(np.arange(6.0), np.arange(6.0) ** 2)
    assert "You have 3 picks" in game.status
    game.chart.click({"position": 4})
    assert game.chart.tiles[0].tables["rows"]["y"].dropna().tolist() == [16]


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ((4, 3.45, 2.92), "Random wins."),
        ((3, 3.45, 2.92), "Random wins. You beat iGS."),
        ((2, 3.45, 2.92), "You win!"),
        ((1.0001, 1, 2), "A draw: You and iGS."),
    ],
)
def test_format_outcome_names_lowest_error(errors, expected):
    assert format_outcome(dict(zip(["You", "igs", "random"], errors, strict=True))) == expected


@pytest.mark.parametrize("algorithm", [CLASSIC, VOTE])
def test_boost_weights_sum_to_weighted_error(algorithm):
    widget = WatchItBoost(rounds=8)
    widget.algorithm.value = algorithm
    for round_number in (1, 2, 8):
        widget.round.value = round_number
        points = widget.frame.points
        misclassified = points["vote"] != points["label"]
        assert points["weight"][misclassified].sum() == pytest.approx(widget.frame.epsilon, abs=1e-5)


def test_boost_updates_for_every_control(change_control):
    widget = WatchItBoost(rounds=8)
    for control, value in ((widget.p, 1), (widget.s, 0.01), (widget.s, 1.0), (widget.p, 15)):
        change_control(widget, control, value)
    assert len(widget.frame.stumps) == 15
    assert "principal" not in widget.status
    change_control(widget, widget.algorithm, NEWTON)
    assert widget.s.disabled
    assert not widget.p.disabled
    for problem in widget.problem.options[1:]:
        change_control(widget, widget.problem, problem)
    assert "two principal components" in widget.status


def test_boost_regions_match_point_predictions():
    plot = WatchItBoost().chart.tiles[2]
    rows = plot.tables["rows"].merge(plot.tables["regions"], how="cross")
    rows = rows.query("left <= across < right and bottom <= up < top")
    assert len(rows) == 300
    assert (rows["class_index_x"] == rows["class_index_y"]).mean() > 0.97
