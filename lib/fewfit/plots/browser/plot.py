"""`Plot`, the functions that build its Vega-Lite specification, and its serialization for charts.js.

The browser compiles a specification slowly and updates its data quickly. A value that a control changes
therefore belongs in `Plot.tables` or `Plot.params`, not in `Plot.spec`.
"""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

type Spec = dict[str, Any]  # a Vega-Lite specification, or a part of one
type Tooltip = Sequence[str | Spec]  # field definitions, or shorthands for `make_field`
type Tile = Plot | tuple[Plot, ...]  # a tuple is stacked; a crowded view shows only its first plot

FOREGROUND, BACKGROUND = "currentColor", "Canvas"  # charts.js substitutes the theme's colours
COLOUR_PARAM = {"expr": "colour"}
X_SCALE = {"domain": {"expr": "x_domain"}, "nice": False, "zero": False}
Y_SCALE = {"domain": {"expr": "y_domain"}, "nice": False, "zero": False}
INTEGER_AXIS = {"tickMinStep": 1, "format": "d"}
_FIELD_TYPES = {"N": "nominal", "Q": "quantitative", "T": "temporal"}
_ZOOM = {"name": "zoom", "select": {"type": "interval", "zoom": "wheel![event.ctrlKey]"}, "bind": "scales"}


@dataclass(frozen=True)
class Plot:
    """One panel of a view."""

    title: str  # plain text
    spec: Spec
    tables: Mapping[str, pd.DataFrame]  # the named data sources of `spec`
    params: Mapping[str, object] = field(default_factory=dict)  # the variables of its expressions
    min_width: int = 280  # pixels; panels wrap at this width and share any remaining width
    title_colour: str = FOREGROUND
    strategy: str = ""  # an offline page hides the plot when this strategy is toggled off


def make_field(shorthand: str, **properties: object) -> Spec:
    """A field definition from "name:N" (nominal), "name:Q" (quantitative) or "name:T" (temporal)."""
    name, type_code = shorthand.split(":")
    return {"field": name, "type": _FIELD_TYPES[type_code], **properties}


def make_number_field(name: str, **properties: object) -> Spec:
    """A tooltip field with four significant digits."""
    return make_field(f"{name}:Q", format=".4~g", **properties)


def make_condition(test: str, if_true: object, if_false: object) -> Spec:
    """A channel definition whose value depends on the expression `test`."""
    return {"condition": {"test": test, "value": if_true}, "value": if_false}


def make_calculations(**expressions: str) -> list[Spec]:
    """Transforms that add one field for each keyword, in order."""
    return [{"calculate": expression, "as": name} for name, expression in expressions.items()]


def encode_position(x: str = "across", y: str = "up") -> Spec:
    """The x and y channels with no axes, over the params `x_domain` and `y_domain`."""
    return {
        "x": make_field(f"{x}:Q", scale=X_SCALE, axis=None),
        "y": make_field(f"{y}:Q", scale=Y_SCALE, axis=None),
    }


def make_layer(
    mark: str,
    encoding: Spec,
    tooltip: Tooltip = (),
    *,
    table: str | None = None,
    transform: Iterable[Spec] = (),
    zoom: bool = False,
    **mark_properties: object,
) -> Spec:
    """A layer of one mark type, over `table` or else the chart's data.

    `zoom=True`, on at most one layer of a chart, enables Ctrl + wheel to zoom and a drag to pan.
    """
    if tooltip:
        fields = [make_field(item) if isinstance(item, str) else item for item in tooltip]
        encoding = encoding | {"tooltip": fields}
    layer = {"mark": {"type": mark, **mark_properties}, "encoding": encoding, "transform": list(transform)}
    return layer | ({"data": {"name": table}} if table else {}) | ({"params": [_ZOOM]} if zoom else {})


def make_identity_line(x: Spec, y: Spec) -> Spec:
    """A layer with the line y = x over `x_domain`, on the axes of the channels `x` and `y`."""
    start, end = {"field": "start"}, {"field": "end"}
    encoding = {"x": x | start, "y": y | start, "x2": end, "y2": end}
    transform = make_calculations(start="x_domain[0]", end="x_domain[1]")
    layer = make_layer("rule", encoding, transform=transform, color=FOREGROUND, opacity=0.5)
    return layer | {"data": {"values": [{}]}}


def make_chart(*layers: Spec, transform: Iterable[Spec] = ()) -> Spec:
    """A chart of `layers`, from bottom to top, whose data is the table "rows" after `transform`."""
    if any("params" in layer for layer in layers):  # zooming moves marks outside the axes
        layers = tuple(layer | {"mark": layer["mark"] | {"clip": True}} for layer in layers)
    return {"data": {"name": "rows"}, "transform": list(transform), "layer": list(layers)}


def compute_axis_domain(values: ArrayLike, margin: float = 0.08) -> list[float]:
    """[min, max] of `values`, extended on each side by `margin` times their range."""
    low, high = np.nanmin(np.asarray(values)), np.nanmax(np.asarray(values))
    padding = margin * (high - low) or 1.0
    return [float(low - padding), float(high + padding)]


def compute_spiral_offsets(indices: np.ndarray, spacing: float) -> np.ndarray:
    """The (x, y) of the points at `indices` on Vogel's spiral, which fills a disc evenly from its centre."""
    angles = 2.4 * indices  # the golden angle, in radians
    return spacing * np.sqrt(indices)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


class ViewSerializer:
    """Serializes views for charts.js. `pieces` holds each distinct specification or column once, as JSON."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._piece_indices: dict[object, int] = {}

    def serialize(self, tiles: Iterable[Tile]) -> list[list[dict[str, Any]]]:
        """Each tile's plots, with specifications and columns replaced by indices into `pieces`."""
        stacks = [tile if isinstance(tile, tuple) else (tile,) for tile in tiles]
        tables = {id(table): table for stack in stacks for plot in stack for table in plot.tables.values()}
        columns = {
            table_id: {str(name): self._store_column(column) for name, column in table.items()}
            for table_id, table in tables.items()
        }

        def serialize_plot(plot: Plot) -> dict[str, Any]:
            return vars(plot) | {
                "spec": self._store_json(json.dumps(plot.spec)),
                "tables": {name: columns[id(table)] for name, table in plot.tables.items()},
            }

        return [[serialize_plot(plot) for plot in stack] for stack in stacks]

    def _store_column(self, column: pd.Series) -> int:
        values = column.to_numpy()
        if values.dtype.kind == "f":  # formatting is slow, so duplicates are found by their bytes
            return self._store((values.dtype, values.tobytes()), lambda: _format_floats(values))
        return self._store_json(column.to_json(orient="values", date_format="iso", default_handler=str))

    def _store_json(self, text: str) -> int:
        return self._store(text, lambda: text)

    def _store(self, key: object, to_json: Callable[[], str]) -> int:
        if key not in self._piece_indices:
            self._piece_indices[key] = len(self.pieces)
            self.pieces.append(to_json())
        return self._piece_indices[key]


def _format_floats(values: np.ndarray) -> str:
    """A JSON array with seven significant digits, which exceeds any screen's resolution."""
    return f"[{','.join(f'{value:.7g}' if math.isfinite(value) else 'null' for value in values.tolist())}]"


def serialize_view(tiles: Iterable[Tile]) -> dict[str, Any]:
    """The JSON-compatible `tiles` and `pieces` of one view."""
    serializer = ViewSerializer()
    return {"tiles": serializer.serialize(tiles), "pieces": serializer.pieces}
