"""Render a results table as booktabs LaTeX or as HTML."""

import html
import re
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from itertools import groupby
from typing import Literal

import numpy as np
import pandas as pd

type Direction = Literal["min", "max"]
type BestRule = Direction | Mapping[Hashable, Direction] | None
type Groups = Mapping[str, Sequence[str]] | None

MAX_DECIMALS = 4
WRAP_LENGTH = 45  # characters; LaTeX wraps a column with longer cells
COMPACT_COLUMN_COUNT = 12  # a table with more columns gets a smaller font, to fit a page

# pandas' escape="latex" leaves < > | [ * and non-ASCII symbols, which pdflatex misprints or rejects.
_LATEX_ESCAPES = {
    **{symbol: rf"\{symbol}" for symbol in "&%$#_{}"},
    **{symbol: f"{{{symbol}}}" for symbol in "[]*"},  # else parsed as an argument of the preceding \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "≈": r"$\approx$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "−": "$-$",
    "∞": r"$\infty$",
    **{letter: rf"$\{unicodedata.name(letter).split()[-1].title()}$" for letter in "ΓΔΘΞΠΣΦΨΩ"},
    **{symbol: rf"{{\fontencoding{{T1}}\selectfont {symbol}}}" for symbol in '"«»‹›„‚ÐðÞþĐđŊŋĄąĘęĮįŲųǪǫ˛'},
    "λ": r"$\lambda$",
    **{letter: rf"$\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδεζηθικμνξπρστυφχψω"},
}


# pdflatex stops at a character that no loaded package defines, so its code point is printed instead.
_CHARACTER_MACRO = (
    r"\def\fewfitchar#1#2{\ifdefined\Umathchar#1\else"
    r"\ifcsname u8:\detokenize{#1}\endcsname#1\else[U+#2]\fi\fi}"
)
_SHRINK_TO_FIT = (
    r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\box0}}\fi\fi\usebox0"
)


def _escape_character(symbol: str) -> str:
    fallback = symbol if symbol.isascii() else rf"\fewfitchar{{{symbol}}}{{{ord(symbol):04X}}}"
    return _LATEX_ESCAPES.get(symbol, fallback)


def _escape_latex(text: str, wrap: bool = False) -> str:
    """Escape `text`. With `wrap`, or if it is long, it is a paragraph whose long words break anywhere."""
    text = "".join(symbol if symbol.isprintable() else " " for symbol in unicodedata.normalize("NFC", text))
    wrap, words = wrap or len(text) > WRAP_LENGTH, text.split()
    words = [
        (r"\allowbreak{}" * (wrap and len(word) > 15)).join(map(_escape_character, word)) for word in words
    ]
    line = re.sub("-(?=-)", "-{}", " ".join(words))
    return rf"\parbox[t]{{0.35\linewidth}}{{\raggedright {line}\strut}}" if wrap else line


def _format_latex_cell(text: str, numeric: bool, bold: bool, wrap: bool) -> str:
    if numeric:
        text = re.sub(r"e\+?(-?)0*(\d+)", r"$\\times 10^{\1\2}$", re.sub("^-", "$-$", text))
    else:
        text = _escape_latex(text, wrap)
    return rf"\textbf{{{text}}}" if bold else text


def _count_decimals(values: pd.Series) -> int | None:
    """Return the number of decimals that `values` were rounded to, or None if they were not rounded."""
    numbers = values.dropna().to_numpy(float)
    return next((count for count in range(MAX_DECIMALS + 1) if (numbers.round(count) == numbers).all()), None)


def _format_value(value: object, decimals: int | None) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, float | np.floating):
        return str(value)
    if decimals is not None:
        return f"{value:.{decimals}f}"
    return f"{value:.0f}" if abs(float(value)) >= 100 else f"{value:#.3g}"


def _find_best_cells(table: pd.DataFrame, best: BestRule, among: Sequence[str] | None) -> np.ndarray:
    """Mask each column's best within a row block if `best` is a mapping, else each row's within a group."""
    mask = pd.DataFrame(False, table.index, table.columns)
    if isinstance(best, Mapping):
        blocks = table.index.get_level_values(0) if table.index.nlevels > 1 else np.zeros(len(table))
        for column, direction in best.items():
            mask[column] = table[column] == table[column].groupby(np.asarray(blocks)).transform(direction)
    elif best:
        numbers = table.select_dtypes("number").astype(float)
        if among is not None:
            numbers = numbers.loc[:, numbers.columns.get_level_values(0).isin(among)]
        groups = numbers.columns.get_level_values(0) if table.columns.nlevels > 1 else [0] * numbers.shape[1]
        mask[numbers.columns] = numbers == numbers.T.groupby(np.asarray(groups)).transform(best).T
    return mask.fillna(False).to_numpy(bool)


def _split_column_name(column: Hashable) -> tuple[str, str]:
    *group, name = [part for part in column if part != ""] if isinstance(column, tuple) else [column]
    return " ".join(map(str, group)), str(name)


def _find_runs(values: list[str]) -> list[tuple[str, int, int]]:
    """Return (value, start, stop) for each run of equal consecutive values."""
    runs = [list(indices) for _, indices in groupby(range(len(values)), values.__getitem__)]
    return [(values[indices[0]], indices[0], indices[-1] + 1) for indices in runs]


class TypesetTable:
    """A table's formatted `headers` and `rows`. The arguments are those of `Report.table`."""

    def __init__(
        self,
        table: pd.DataFrame,
        best: BestRule = None,
        among: Sequence[str] | None = None,
        groups: Groups = None,
    ) -> None:
        nonempty = table.notna().any().to_numpy() | table.isna().to_numpy().all()
        table, bold = table.loc[:, nonempty], _find_best_cells(table, best, among)[:, nonempty]
        index = table.index.to_frame(index=False) if any(table.index.names) else pd.DataFrame()
        columns = [values for part in (index, table) for _, values in part.items()]
        names = [("", name or "") for name in table.index.names[: index.shape[1]]]
        names += map(_split_column_name, table.columns)
        headings = {name: heading for heading, members in (groups or {}).items() for name in members}
        self.headers = [name for _, name in names]
        self.headings = [headings.get(name, heading) for heading, name in names]
        self.numeric = [values.dtype.kind in "iuf" for values in columns]
        self.bold = np.c_[np.zeros((len(table), index.shape[1]), bool), bold]

        decimals = [_count_decimals(values) if values.dtype.kind == "f" else None for values in columns]
        if isinstance(best, str):  # numbers that are compared within a row get the same precision
            shared = max((count for count in decimals if count is not None), default=None)
            decimals = [None if count is None else shared for count in decimals]
        self.rows = [
            list(map(_format_value, row, decimals, strict=True)) for row in zip(*columns, strict=True)
        ]

        self.block_starts = []  # rows where a MultiIndex's first level changes; it is printed only there
        if index.shape[1] > 1:
            for _, start, stop in _find_runs([row[0] for row in self.rows]):
                self.block_starts.append(start)
                for row in self.rows[start + 1 : stop]:
                    row[0] = ""

    def to_latex(self) -> str:
        """Render a `tabular` environment that needs booktabs. With graphicx, it shrinks to fit the line."""
        wrapped = [any(len(row[i]) > WRAP_LENGTH for row in self.rows) for i in range(len(self.headers))]
        column_format = "".join("r" if is_numeric else "l" for is_numeric in self.numeric)
        lines, runs = [rf"\begin{{tabular}}{{{column_format}}}", r"\toprule"], _find_runs(self.headings)
        if any(self.headings):
            spans = [
                rf"\multicolumn{{{stop - start}}}{{c}}{{{_escape_latex(text)}}}" for text, start, stop in runs
            ]
            rules = [rf"\cmidrule(lr){{{start + 1}-{stop}}}" for text, start, stop in runs if text]
            lines += [" & ".join(spans) + r" \\", "".join(rules)]
        lines.append(" & ".join(map(_escape_latex, self.headers)) + r" \\")
        for index, (row, bold) in enumerate(zip(self.rows, self.bold, strict=True)):
            lines += [r"\midrule"] * (index == 0 or index in self.block_starts)
            cells = map(_format_latex_cell, row, self.numeric, bold, wrapped, strict=True)
            lines.append(" & ".join(cells) + r" \\")
        size = r"\footnotesize\setlength{\tabcolsep}{2.5pt}" * (len(self.headers) > COMPACT_COLUMN_COUNT)
        body = "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])
        macro = _CHARACTER_MACRO * (r"\fewfitchar" in body)
        comment = r"% Needs \usepackage{booktabs}. With \usepackage{graphicx}, a wide table shrinks to fit."
        return f"{{{size}{macro}{comment}\n\\sbox0{{%\n{body}}}%\n{_SHRINK_TO_FIT}}}\n"

    def to_html(self) -> str:
        """Render with inline styles: Jupyter strips Styler's <style> element from untrusted notebooks."""
        runs = _find_runs(self.headings)

        def render_cell(tag: str, index: int, text: str, bold: bool = False, span: int = 0) -> str:
            style = ["text-align:center"] if span else [] if self.numeric[index] else ["text-align:left"]
            style += ["border-left:2px solid #888" for _, start, _ in runs[1:] if start == index]
            attributes = f' colspan="{span}"' * bool(span) + f' style="{";".join(style)}"' * bool(style)
            content = f"<b>{html.escape(text)}</b>" if bold else html.escape(text)
            return f"<{tag}{attributes}>{content}</{tag}>"

        head = [[render_cell("th", index, name) for index, name in enumerate(self.headers)]]
        if any(self.headings):
            head.insert(0, [render_cell("th", start, text, span=stop - start) for text, start, stop in runs])
        body = [
            [render_cell("td", index, text, bold[index]) for index, text in enumerate(row)]
            for row, bold in zip(self.rows, self.bold, strict=True)
        ]
        thead, tbody = ("".join(f"<tr>{''.join(row)}</tr>\n" for row in part) for part in (head, body))
        classes = "tex2jax_ignore mathjax_ignore"  # MathJax must not parse "$" in user text
        return f'<table class="{classes}"><thead>{thead}</thead><tbody>{tbody}</tbody></table>'
