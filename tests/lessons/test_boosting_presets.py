"""Numerical checks of the captions of the WatchItBoost presets."""

import pytest

from fewfit.studies.replay import CLASSIC, NEWTON, VOTE, Replay, generate_ten_faults


@pytest.mark.parametrize("seed", range(8))
def test_ten_faults_preset_stalls_only_vote(seed):
    min_errors = Replay(*generate_ten_faults(seed), seed=seed).errors.groupby("variant")["error"].min()
    assert min_errors[VOTE] > 0.15
    assert min_errors[CLASSIC] < 0.1
    assert min_errors[NEWTON] < 0.05
