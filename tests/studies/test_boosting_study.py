import re

import pandas as pd

from fewfit.studies import boosting


def make_scores(gains, seconds_at_100):
    """Return scores for one split per gain, by which s = 100% exceeds the accuracy of classic AdaBoost."""
    rows = []
    for run, gain in enumerate(gains):
        rows += [
            (boosting.CLASSIC, 1.0, run, 0.9, 1.0, 50),
            ("s = 1%", 0.01, run, 0.85, 1.0, 50),
            ("s = 100%", 1.0, run, 0.9 + gain, seconds_at_100, 50),
            (boosting.REAL, None, run, 0.95, 1.0, 80),
        ]
    return pd.DataFrame(rows, columns=["variant", "s", "run", "accuracy", "seconds", "rounds"]).assign(
        dataset="d"
    )


def test_claims_print_enough_digits_for_close_verdict():
    claims = boosting.claims(make_scores([0.00154, 0.01154, 0.02154], 1.996))
    assert claims["held"].tolist() == [False, False, False]
    assert "takes 1.996 times" in claims["found"].iloc[1]
    gain, threshold = map(float, re.findall(r"0\.\d+", claims["found"].iloc[2]))
    assert gain < threshold


def test_in_words_reflects_scores():
    text = boosting.in_words(make_scores([0.02, 0.021, 0.022], 5))
    assert "0.01 of accuracy” did not hold on d." in text
    assert "halves the time” held on d." in text
    assert "accuracy of 0.950 with 80 rounds; the paper's best, s = 100%, has 0.921 with 50." in text
