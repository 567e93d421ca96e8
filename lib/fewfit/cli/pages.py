"""Export executed notebooks as linked HTML pages that need no network and no kernel."""

import json
import re
from collections.abc import Callable
from functools import partial
from html import escape
from pathlib import Path
from urllib.parse import quote, unquote

import nbformat
from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from pygments.formatters import HtmlFormatter
from traitlets.config import Config

from fewfit._files import write_atomically
from fewfit.plots.browser.page import build_page_script, read_asset, render_page
from fewfit.widgets.recording import Recording, record_boosting, record_queries, record_results

# Whatever a notebook's outputs contain, a page runs only local script files and sends no request.
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self' file: 'unsafe-eval'; "
    "style-src 'self' file: 'unsafe-inline'; img-src data:"
)
WIDGET_PLACEHOLDER = "Run this notebook in JupyterLab to use the widget."
MIME_TYPES = ["image/png", "text/html", "text/markdown", "text/plain"]  # by priority
WIDGET_PATTERNS = {  # the calls that show a widget with the same data as its recording
    "picking": r"\bWatchItPick\(\)",
    "classifying": r'\bWatchItPick\(task="classification"\)',
    "boosting": r"\bWatchItBoost\(\)",
    "results": r"\bResultsExplorer\((\)|.*\bout=out\))",
}


class _OfflineRenderer(IPythonRenderer):
    """Renders equations as MathML, and keeps a relative link only if it names an exported notebook."""

    def __init__(self, stems: list[str]) -> None:
        super().__init__(escape=False)
        self.stems = stems

    def block_math(self, body: str) -> str:
        return convert(body, display="block")

    def inline_math(self, body: str) -> str:
        return convert(body)

    def link(self, text: str, url: str, title: str | None = None) -> str:
        path = url.partition("#")[0]
        if ":" in path or not path:
            return super().link(text, url, title)
        stem, fragment = unquote(path).removesuffix(".ipynb"), url.removeprefix(path)
        return super().link(text, f"{quote(stem)}.html{fragment}", title) if stem in self.stems else text


def _insert_players(notebook: nbformat.NotebookNode) -> list[str]:
    """Replace recorded widgets' placeholders with elements for player.js, and return the recording names."""
    names = []
    for cell in notebook.cells:
        name = next((name for name, call in WIDGET_PATTERNS.items() if re.search(call, cell.source)), None)
        for output in cell.get("outputs", []):
            if name and WIDGET_PLACEHOLDER in output.get("data", {}).get("text/markdown", ""):
                output.data = {"text/html": f'<div class="fewfit" data-recording="{name}"></div>'}
                names.append(name)
    return list(dict.fromkeys(names))


def _find_title(notebook: nbformat.NotebookNode) -> str | None:
    markdown = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    return next(iter(re.findall(r"^# (.+)", markdown, re.MULTILINE)), None)


def _render_link(stem: str, text: str) -> str:
    return f'<a href="{quote(stem)}.html">{escape(text)}</a>'


def _render_navigation(index: int, titles: dict[str, str]) -> str:
    pages = list(titles.items())
    links = [_render_link(stem, f"← {title}") for stem, title in pages[:index][-1:]]
    links += [_render_link(stem, f"{title} →") for stem, title in pages[index + 1 : index + 2]]
    return f"<nav>{_render_link('index', 'Contents')}{''.join(links)}</nav>"


def _render_head(recordings: list[str]) -> str:
    scripts = ["fewfit", *recordings] if recordings else []
    return (
        f'<meta http-equiv="Content-Security-Policy" content="{CONTENT_SECURITY_POLICY}">'
        '<link rel="stylesheet" href="assets/fewfit.css">'
        + "".join(f'<script src="assets/{name}.js"></script>' for name in scripts)
    )


def _build_stylesheet() -> str:
    sheets = [
        read_asset("page.css"),
        read_asset("charts.css"),
        Path(__file__).with_suffix(".css").read_text(),
    ]
    for theme, style in (("light", "default"), ("dark", "github-dark")):
        rules = "\n".join(HtmlFormatter(style=style).get_token_style_defs(".highlight"))
        sheets.append(f"@media (prefers-color-scheme: {theme}) {{{rules}}}")
    return "\n".join(sheets)


def _serialize_recording(name: str, recording: Recording) -> str:
    text = json.dumps(recording, separators=(",", ":"))
    return f"(globalThis.fewfitRecordings ??= {{}}).{name} = JSON.parse({json.dumps(text)});"


def write_pages(out: Path) -> Path:
    """Export `out`/notebooks to the self-contained directory `out`/pages, and return its index page."""
    notebooks = {path.stem: nbformat.read(path, 4) for path in sorted(out.glob("notebooks/*.ipynb"))}
    if not notebooks:
        raise ValueError(f"No .ipynb file found in {out / 'notebooks'}.")
    titles = {stem: _find_title(notebook) or stem for stem, notebook in notebooks.items()}
    exporter = HTMLExporter(
        Config(NbConvertBase={"display_data_priority": MIME_TYPES}),
        template_name="basic",
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        filters={"markdown2html": MarkdownWithMath(renderer=_OfflineRenderer(list(notebooks))).render},
    )
    recorders: dict[str, Callable[[], Recording]] = {
        "picking": record_queries,
        "classifying": partial(record_queries, "classification"),
        "boosting": record_boosting,
        "results": partial(record_results, out),
    }

    player = Path(__file__).with_name("player.js").read_text()
    files = {"assets/fewfit.css": _build_stylesheet(), "assets/fewfit.js": f"{build_page_script()}\n{player}"}
    for index, (stem, notebook) in enumerate(notebooks.items()):
        recordings, navigation = _insert_players(notebook), _render_navigation(index, titles)
        for cell in notebook.cells:
            cell.metadata.setdefault("alt", "A figure")
        body = navigation + exporter.from_notebook_node(notebook)[0] + navigation
        files[f"{stem}.html"] = render_page(titles[stem], body, _render_head(recordings))
        for name in recordings:
            if f"assets/{name}.js" not in files:
                files[f"assets/{name}.js"] = _serialize_recording(name, recorders[name]())
    contents = "".join(f"<li>{_render_link(stem, title)}</li>" for stem, title in titles.items())
    description = "Learning from few labels and few samples. These pages need no network and no Python."
    body = f"<h1>fewfit</h1><p>{description}</p><ul>{contents}</ul>"
    files["index.html"] = render_page("fewfit", body, _render_head([]))

    for name, text in files.items():
        write_atomically(out / "pages" / name, text.encode())
    return out / "pages" / "index.html"
