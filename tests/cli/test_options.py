"""Command-line flags."""

import re
from pathlib import Path

import pytest

import fewfit
from sheets import make_small_sheet, run_command, save_sheet


@pytest.mark.parametrize(
    ("cells", "low", "expected"),
    [
        ([4, 7], "-1e-3", "at least -0.001"),
        (["4%", "7%"], "-5%", "at least -5%"),
        ([4, 7], "-inf", "at most 9"),
    ],
)
def test_bounds_accept_negative_values(cells, low, expected, tmp_path, capsys):
    path = save_sheet(tmp_path, make_small_sheet(**{"yield": cells}))
    high = "9" if low == "-inf" else "none"
    result = run_command(capsys, "suggest", path, "--target", "yield", "--bounds", "yield", low, high)
    assert f"always {expected}" in result.err


def test_flags_occur_only_in_cli_package():
    root = Path(fewfit.__file__).parent
    flag_pattern = re.compile(r"(?<![\w(-])--[a-z][a-z-]+\b(?!:)")  # excludes CSS variables
    occurrences = [
        (path.name, flag)
        for path in root.rglob("*.py")
        if not path.is_relative_to(root / "cli")
        for flag in flag_pattern.findall(path.read_text(encoding="utf-8"))
    ]
    assert occurrences == []
