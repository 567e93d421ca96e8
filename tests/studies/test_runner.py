import importlib
import threading
import time

import pandas as pd
import pytest

from fewfit import compare, load_dataset
from fewfit._cache import compute_fingerprint
from fewfit.studies import boosting
from fewfit.studies.runner import CancelledError, Condition, run_study

CLUSTER_OPTIONS = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
}

calls, interrupted_inputs = [], set()


def compute_square(x, seed, runs):
    if x in interrupted_inputs:
        raise KeyboardInterrupt
    calls.append(x)
    return pd.DataFrame({"run": runs, "square": x * x})


def test_run_study_resumes_from_checkpoints(tmp_path):
    conditions = [Condition({"x": x}, (x,)) for x in (1, 2, 3)]
    interrupted_inputs.add(3)
    with pytest.raises(KeyboardInterrupt):
        run_study(compute_square, conditions, 1, n_jobs=1, checkpoints=tmp_path)
    interrupted_inputs.clear()
    actual = run_study(compute_square, conditions, 1, n_jobs=1, checkpoints=tmp_path)
    assert actual.to_dict("list") == {"x": [1, 2, 3], "run": [0, 0, 0], "square": [1, 4, 9]}
    assert calls == [1, 2, 3]


def test_compare_calls_progress_callback():
    updates = []
    actual = compare(
        "yacht", "igs", 3, progress=lambda *state: updates.append(state), cancel=threading.Event()
    )
    assert updates == [(0, 3), (1, 3), (2, 3), (3, 3)]
    pd.testing.assert_frame_equal(actual, compare("yacht", "igs", 3), check_exact=True)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_compare_raises_when_cancelled(n_jobs, recwarn):
    cancel = threading.Event()
    with pytest.raises(CancelledError, match="after 2 of 500"):
        compare(
            "yacht",
            "igs",
            500,
            0,
            n_jobs,
            progress=lambda completed, _: completed == 2 and cancel.set(),
            cancel=cancel,
        )
    assert not [warning for warning in recwarn if "tasks" in str(warning.message)]


def test_checkpoints_are_keyed_by_data_and_settings(tmp_path):
    X, y = load_dataset("yacht")
    for count, (labels, options) in enumerate(
        [(y, {}), (y + 1, {}), (y, {"random_state": 1}), (y, {"budget": 9})], 1
    ):
        for _ in range(2):
            actual = compare({"a": (X, labels)}, "qbc", 1, checkpoints=tmp_path, **options)
        pd.testing.assert_frame_equal(actual, compare({"a": (X, labels)}, "qbc", 1, **options))
        assert len(list(tmp_path.iterdir())) == count


def test_fingerprint_changes_with_source_code(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_strategy.py").write_text("def score(pool): return pool.distance")
    score = importlib.import_module("my_strategy").score
    before = compute_fingerprint(score)
    (tmp_path / "my_strategy.py").write_text("def score(pool): return -pool.distance")
    assert compute_fingerprint(score) != before
    assert compute_fingerprint(lambda pool: 1) != compute_fingerprint(lambda pool: 2)


@pytest.mark.slow
def test_cluster_matches_local_results_after_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    psutil = pytest.importorskip("psutil")
    compare_arguments = (["yacht", "concrete", "wine_red"], ["random", "qbc", "igs"], 40)
    boosting_arguments = ({"cancer": load_dataset("breast_cancer")}, boosting.paper_variants(3, [0.1], 5), 4)
    local, local_scores = (
        compare(*compare_arguments, n_jobs=1),
        boosting.evaluate(*boosting_arguments, n_jobs=1),
    )
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **CLUSTER_OPTIONS) as cluster:
        worker_process, completed_at_kill = psutil.Process(cluster.workers[0].pid), []

        def kill_worker():
            for _ in range(12_000):
                if completed := len(list(tmp_path.glob("*.pickle"))):
                    worker_process.kill()
                    return completed_at_kill.append(completed)
                time.sleep(0.005)

        threading.Thread(target=kill_worker, daemon=True).start()
        remote = compare(*compare_arguments, scheduler=cluster.scheduler_address, checkpoints=tmp_path)
        scores = boosting.evaluate(*boosting_arguments, scheduler=cluster.scheduler_address)
    assert 0 < completed_at_kill[0] < 36
    pd.testing.assert_frame_equal(remote, local, check_exact=True)
    pd.testing.assert_frame_equal(scores.drop(columns="seconds"), local_scores.drop(columns="seconds"))


def test_cluster_waits_for_first_worker(capsys):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=0, processes=False, protocol="tcp", **CLUSTER_OPTIONS) as cluster:

        def add_worker_after_submission():
            while not cluster.scheduler.tasks:
                time.sleep(0.01)
            cluster.scale(1)

        threading.Thread(target=add_worker_after_submission, daemon=True).start()
        actual = compare("yacht", "igs", 2, scheduler=cluster.scheduler_address)
    pd.testing.assert_frame_equal(actual, compare("yacht", "igs", 2))
    assert "Waiting for a worker" in capsys.readouterr().err
