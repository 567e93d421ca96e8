import itertools
from fractions import Fraction

import pandas as pd
import pytest

from fewfit.campaign import design

TENTHS = "|".join(str(k / 10) for k in range(11))
FACTORS = {"t": "20|40|60", "bath temp (°C)": "-5|0|5", "solvent": "THF|water|a&b `c`", "wash": "THF|water"}


def design_from_levels(levels, exclude=(), **options):
    sheet = pd.DataFrame({"factor": list(levels), "levels": list(levels.values())})
    return design(sheet, exclude=exclude, **options).drop(columns="id")


@pytest.mark.parametrize(
    "rule",
    [
        "a + b + c != 1",
        "a + b > 3 / 10",
        "a - b - c == 0",
        "a * 3 >= b",
        "a * b <= c * c",
        "(a + 1000000) - 1000000 == b",
        "a / 3 * 3 == b",
        "a % (1 / 5) == 0",
        "a // (1 / 10) == 3",
        "a ** 2 + b ** 2 < c ** 2",
        "abs(a - b) <= 1 / 10",
        "a / 10**20 > b / 10**20",
    ],
)
def test_rule_matches_exact_arithmetic(rule):
    exact_rule = rule.replace("1 / ", "one / ").replace("3 / 10", "3 * one / 10")
    expected = [
        [float(a), float(b), float(c)]
        for a, b, c in itertools.product([Fraction(k, 10) for k in range(11)], repeat=3)
        if not eval(exact_rule, {"a": a, "b": b, "c": c, "one": Fraction(1)})
    ]
    assert design_from_levels(dict.fromkeys("abc", TENTHS), rule).values.tolist() == expected


def test_rule_sum_of_conditions_counts_them():
    levels = dict.fromkeys("abcdef", "|".join(map(str, range(0, 101, 10))))
    rule = " + ".join(f"({name} > 0)" for name in levels) + " > 3"
    assert len(design_from_levels(levels, rule, mixtures=[(list(levels), 100)])) == 6 + 15 * 9 + 20 * 36


@pytest.mark.parametrize(
    "rule",
    [
        "t > 40 and solvent == 'THF'",
        't > 20 & solvent != "water" | t == 20',
        "~(t > 20) or not wash == 'THF'",
        "20 < t <= 40",
        "`bath temp (°C)` == -5",
        "-`bath temp (°C)` * 1e1 > t",
        "solvent in ['THF', 'water'] and t not in (20, 40)",
        "solvent == ['THF', 'water']",
        "solvent == wash",
        "sqrt(t) > 5 and log10(t) < 1.7 or arctan2(t, 1) < 0",
        "t / `bath temp (°C)` > 5",
        "solvent.isin(['THF']) and t.between(30, 60)",
        "solvent.str.startswith('w') or `bath temp (°C)`.abs() > 1",
    ],
)
def test_rule_agrees_with_dataframe_eval(rule):
    expected = design_from_levels(FACTORS, lambda table: table.eval(rule))
    pd.testing.assert_frame_equal(design_from_levels(FACTORS, rule), expected)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("x == 10", ["none", "5"]),
        ("x == '10'", ["none", "5"]),
        ("x in ['none', 5.0]", ["10"]),
        ("x != 5", ["5"]),
        ("x * 2 > 10", ["none", "5"]),
    ],
)
def test_rule_reads_numbers_among_text_levels(rule, expected):
    assert design_from_levels({"x": "none|5|10"}, rule)["x"].tolist() == expected


def test_rule_leaves_quoted_level_untranslated():
    assert set(design_from_levels(FACTORS, "solvent == 'a&b `c`'")["solvent"]) == {"THF", "water"}


@pytest.mark.parametrize(
    ("name", "typed"), [("µM", "µM"), ("µM", "μM"), ("µM", "`µM`"), ("lambda", "lambda"), ("log", "log")]
)
def test_rule_resolves_factor_name(name, typed):
    assert design_from_levels({name: "1|2"}, f"{typed} > 1")[name].tolist() == [1]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("t > 20 and solvent in ['water', 'thf']", "level of solvent: 'thf'. Did you mean 'THF'"),
        ("'DCM' != solvent", "level of solvent: 'DCM'"),
        ("t == 45", "level of t: 45"),
        ("solvent == THF", "factor 'THF'"),
        ("solvent > 3", "'solvent' is text"),
        ("(t > 20", "brackets"),
        ("t > 20) or (t < 20", "brackets"),
        ("t = 20", "write =="),
        ("t ^ 2 > 400", r"\*\* for a power"),
        ("t and t > 20", "true or false"),
        ("", "cannot be applied"),
        ("t" + " + t" * 5000 + " > 1", "cannot be applied"),
    ],
    ids=lambda value: value[:30],
)
def test_rule_rejects_invalid_input(rule, cause):
    with pytest.raises(ValueError, match=cause):
        design_from_levels(FACTORS, rule)


@pytest.mark.parametrize("rule", ["t.to_csv('out.txt') == 1", "open('out.txt', 'w') == 1", "t.values > 1"])
def test_rule_has_no_side_effect(rule, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="holds only factors"):
        design_from_levels(FACTORS, rule)
    assert not list(tmp_path.iterdir())


def test_design_reports_that_sampling_found_no_row(monkeypatch):
    monkeypatch.setattr("fewfit.campaign.candidates.MAX_COMBINATIONS", 2**16)
    levels = {f"x{index}": "0|1|2" for index in range(50)}
    with pytest.raises(ValueError, match="Sampling found no allowed row"):
        design_from_levels(levels, " + ".join(f"({name} > 0)" for name in levels) + " > 5")
