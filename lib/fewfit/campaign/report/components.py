"""The building blocks of the report. `Section` escapes all text that it is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape

import pandas as pd

from fewfit.campaign.storage import ObservationStore
from fewfit.plots.browser.page import render_charts
from fewfit.plots.browser.plot import Plot
from fewfit.tables.entries import format_value
from fewfit.tables.typeset import TypesetTable


@dataclass
class Section:
    """An HTML section, built by appending elements."""

    anchor: str
    title: str
    conclusions: list[str] = field(default_factory=list)
    _elements: list[str] = field(default_factory=list)

    def add_paragraph(self, *sentences: str) -> None:
        if sentences:
            self._elements.append(f"<p>{escape(' '.join(sentences).strip())}</p>")

    def add_conclusion(self, *sentences: str, detail: str = "") -> None:
        """Add a paragraph that the report's summary repeats without `detail`."""
        self.add_paragraph(*sentences, detail)
        self.conclusions.append(" ".join(sentences))

    def add_heading(self, text: str) -> None:
        self._elements.append(f"<h3>{escape(text)}</h3>")

    def add_list(self, items: Sequence[str]) -> None:
        self._elements.append(f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>")

    def add_table(self, rows: pd.DataFrame) -> None:
        self._elements.append(TypesetTable(rows.reset_index(drop=True)).to_html())

    def add_charts(self, plots: Sequence[Plot], height: int = 200, collapsed_title: str = "") -> None:
        if plots:
            html = render_charts(plots, height, self.anchor)
            if collapsed_title:
                html = f"<details><summary>{escape(collapsed_title)}</summary>{html}</details>"
            self._elements.append(html)

    def to_html(self) -> str:
        return (
            f'<section id="{self.anchor}"><h2>{escape(self.title)}</h2>{"".join(self._elements)}</section>\n'
        )


def join_phrases(phrases: Sequence[str]) -> str:
    """Join as "a, b and c"."""
    return f"{', '.join(phrases[:-1])} and {phrases[-1]}" if len(phrases) > 1 else "".join(phrases)


class Variable:
    """A target or feature, displayed in the unit of its column; or the probability of its class `label`."""

    def __init__(self, storage: ObservationStore, name: str, label: str = "") -> None:
        self.name, table = name, storage.sheet.table
        target_dtype = pd.CategoricalDtype() if name in storage.classes and not label else pd.Float64Dtype()
        self._dtype = (
            storage.features.X[name].dtype if name in storage.features.descriptions else target_dtype
        )
        self.is_numeric = self._dtype.kind == "f"
        self._unit = storage.units.get(name) or table.columns[name].sample.unit if self.is_numeric else ""
        if label:
            self.name, self._unit = f"probability of {label}", "%"
        title_unit = self._unit or table.units.get(name, "").strip("-")
        self.title = f"{self.name} ({title_unit})" if title_unit and title_unit not in name else self.name

    def format(self, value: object, digits: int = 3) -> str:
        if isinstance(value, pd.Timestamp):
            return f"{value:%Y-%m-%d}"
        if isinstance(value, float | int) and not pd.isna(value):
            return format_value(value, self._unit, digits)
        return value if isinstance(value, str) else "blank"

    def to_axis(self, values: pd.Series) -> pd.Series:
        """Convert to axis values. Percentages run from 0 to 100."""
        if self.is_numeric:
            return values.astype(float) * (100 if self._unit == "%" else 1)
        return pd.to_datetime(values) if self._dtype.kind == "M" else values.astype(object).map(self.format)
