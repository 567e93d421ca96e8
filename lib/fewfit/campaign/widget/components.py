"""Controls that ipywidgets lacks: an editable grid, a checkbox list, and large uploads and downloads."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import anywidget
import ipywidgets as w
import traitlets

from fewfit.tables.layout import MAX_BYTES
from fewfit.widgets.controls import escape_html

type Message = dict[str, Any]


def _read_asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def _build_module(render_function: str, extra_source: str = "") -> str:
    return f"{_read_asset('components.js')}{extra_source}export default {{ render: {render_function} }};"


def create_button(label: str, tooltip: str = "", primary: bool = False) -> w.Button:
    layout = {"width": "auto", "margin": "2px 6px 2px 0", "flex": "none", "max_width": "100%"}
    return w.Button(description=label, tooltip=tooltip, layout=layout, button_style="primary" * primary)


def format_paragraphs(paragraphs: Iterable[str]) -> str:
    """Escape plain-text `paragraphs` as HTML blocks."""
    return "".join(f"<div>{escape_html(paragraph)}</div>" for paragraph in paragraphs)


def set_visible(widget: w.DOMWidget, visible: object) -> None:
    widget.layout.display = None if visible else "none"


class TextField(w.Text):
    """A text input that syncs on blur. With continuous updates, a keystroke can arrive after a click."""

    continuous_update = traitlets.Bool(False).tag(sync=True)


class EntryGrid(anywidget.AnyWidget):
    """An editable table. `listener` receives an `action`, with its `id`, `replicate`, `target` and `text`."""

    _esm = _build_module("renderGrid", _read_asset("grid.js"))
    _css = _read_asset("labeller.css")
    table = traitlets.Any({"header": [], "rows": []}).tag(sync=True)
    acknowledged_id = traitlets.Unicode().tag(sync=True)  # inputs are marked as unsaved until acknowledged

    def __init__(self, listener: Callable[[Message], None]) -> None:
        super().__init__(layout={"width": "100%"})
        self._listener = listener
        self.on_msg(lambda _widget, message, _buffers: self.handle_message(message))

    def handle_message(self, message: Message) -> None:
        self._listener(message)
        self.acknowledged_id = message.get("request_id", "")


class CheckboxList(anywidget.AnyWidget):
    """One checkbox for each of `options`, scaling to thousands. `value` lists the checked options."""

    _esm = _build_module("renderCheckboxList")
    options = traitlets.List(traitlets.Unicode()).tag(sync=True)
    value = traitlets.List(traitlets.Unicode()).tag(sync=True)

    def add_label(self, label: str) -> w.HBox:
        """Return a row of `label` and these checkboxes."""
        self.layout = {"flex": "1", "min_width": "0"}
        return w.HBox([w.Label(label, layout={"flex": "none"}), self], layout={"align_items": "center"})


class Upload(anywidget.AnyWidget):
    """Passes a file's name and content to `listener`. It is chunked: Jupyter drops messages over 10 MiB."""

    _esm = _build_module("renderUpload")
    label = traitlets.Unicode().tag(sync=True)
    max_bytes = traitlets.Float(MAX_BYTES).tag(sync=True)

    def __init__(self, label: str, listener: Callable[[str, bytes], None]) -> None:
        super().__init__(label=label)
        self.listener, self._content = listener, bytearray()
        self.on_msg(self._handle_chunk)

    def _handle_chunk(self, _widget: object, message: Message, buffers: Sequence[memoryview]) -> None:
        self._content[message["start"] :] = b"".join(buffers)
        try:
            if len(self._content) == message["size"]:
                content, self._content = bytes(self._content), bytearray()
                self.listener(PureWindowsPath(message["name"]).name, content)  # splits on both / and \
        finally:
            self.send({"received": message["start"]})


class Download(anywidget.AnyWidget):
    """Downloads files, and links to the latest. Content is sent as messages, which notebooks do not save."""

    _esm = _build_module("renderDownload")

    def send_file(self, path: Path) -> None:
        self.send({"name": path.name}, [path.read_bytes()])
