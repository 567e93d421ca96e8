"""The schema file, in which `design` declares a table's factors so that their types are not inferred."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from fewfit._files import write_atomically
from fewfit.tables.table import Table


@dataclass(frozen=True)
class FactorType:
    unit: str = ""
    levels: list[str] | None = None  # None for a numeric factor


def get_schema_path(table_path: Path) -> Path:
    return table_path.with_name(f"{table_path.name}.schema.json")


def write_schema(table_path: Path, types: dict[str, FactorType]) -> None:
    content = json.dumps({name: asdict(kind) for name, kind in types.items()}, ensure_ascii=False, indent=2)
    write_atomically(get_schema_path(table_path), f"{content}\n".encode())


def apply_schema(table: Table, table_path: Path) -> Table:
    """Return `table` with the declared factors that it still has, if there is a schema file."""
    if not (path := get_schema_path(table_path)).is_file():
        return table
    factors, units = {}, {}
    try:
        for declared_name, fields in json.loads(path.read_bytes()).items():
            kind, name = FactorType(**fields), table.match_name(declared_name)
            # A column without any of the declared levels belongs to another table of the same name.
            if name and (kind.levels is None or {*kind.levels} & {*table.cells[name].unique().to_pylist()}):
                factors[name], units[name] = kind.levels, str(kind.unit)
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{path.name} is not a valid schema file ({error}). Delete it.") from error
    return replace(table, factors=factors, units=units | table.units)
