"""`fewfit reproduce --sweep`: the combinations of parameter values, and their merged curves."""

import sys
from collections.abc import Collection, Mapping, Sequence
from itertools import product
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from fewfit._files import write_atomically
from fewfit._notebooks import as_list
from fewfit.studies.settings import insert_setting_columns

MAX_COMBINATIONS = 1000


def expand_sweep(sweep: Sequence[Sequence[str]], fixed_names: Collection[str]) -> list[dict[str, str]]:
    """Return the Cartesian product of the (name, "a,b") pairs in `sweep`. An empty `sweep` gives [{}]."""
    combinations: list[dict[str, str]] = [{}]
    for name, text in sweep:
        if name in fixed_names or name in combinations[0]:
            raise ValueError(f"The swept parameter {name!r} is set twice.")
        combinations = [other | {name: value} for other, value in product(combinations, as_list(text))]
        if not 0 < (count := len(combinations)) <= MAX_COMBINATIONS:
            raise ValueError(f"--sweep {name} gives {count} combinations; expected 1 to {MAX_COMBINATIONS}.")
    return combinations


def _to_scalar(value: object) -> object:
    return ",".join(map(str, value)) if isinstance(value, list) else value


def format_combination(swept: Mapping[str, object]) -> str:
    """Return a directory name such as "penalty=0.01,batch=4", with percent-encoded values."""
    return ",".join(f"{name}={quote(str(_to_scalar(value)), safe='')}" for name, value in swept.items())


def write_merged_curves(sweep: Mapping[Path, Mapping[str, object]], output_directory: Path) -> None:
    """Merge each curves file of the directories in `sweep` into `output_directory`/STEM_sweep.parquet."""
    file_names = sorted({file.name for directory in sweep for file in directory.glob("*curves*.parquet")})
    if not file_names:
        print("The notebook saved no *curves*.parquet file, so nothing is merged.", file=sys.stderr)
    for file_name in file_names:
        files = {file: swept for path, swept in sweep.items() if (file := path / file_name).is_file()}
        merged = _merge_curves([pd.read_parquet(file) for file in files], list(files.values()))
        merged_name = f"{Path(file_name).stem}_sweep.parquet"
        write_atomically(output_directory / merged_name, merged.to_parquet(compression="brotli"))
        print(f"Merged {len(files)} combinations into {merged_name}", file=sys.stderr)


def _merge_curves(frames: list[pd.DataFrame], combinations: list[Mapping[str, object]]) -> pd.DataFrame:
    """Concatenate `frames`, adding a column for each swept parameter that no column identifies yet."""
    for name in combinations[0]:
        values = [_to_scalar(combination[name]) for combination in combinations]
        recorded = [tuple(map(str, frame[name].unique())) if name in frame else () for frame in frames]
        if {len(levels) for levels in recorded} != {1} or len(set(recorded)) < len(set(map(str, values))):
            for frame, value in zip(frames, values, strict=True):
                insert_setting_columns(frame, {f"swept_{name}" if any(recorded) else name: value})
    settings = [frame.attrs.get("settings", {}) for frame in frames]
    shared = {key: value for key, value in settings[0].items() if all(s.get(key) == value for s in settings)}
    built_in = dict.fromkeys(name for setting in settings for name in setting.get("built_in", []))
    merged = pd.concat(frames, ignore_index=True)
    merged.attrs = {"settings": shared | {"built_in": list(built_in)}}
    return merged
