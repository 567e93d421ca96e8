"""The base class of the widgets: a status line, a chart, and callbacks that display their exceptions."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as w
import traitlets

from fewfit.plots.browser.page import get_vega_script, read_asset
from fewfit.plots.browser.plot import Tile, serialize_view
from fewfit.widgets.controls import escape_html

type Datum = dict[str, Any]  # the table row of a mark


class Chart(anywidget.AnyWidget):
    """Displays `tiles` with charts.js. `height` and `name` are as for `render_charts`."""

    _esm = read_asset("charts.js") + Path(__file__).with_name("chart.js").read_text(encoding="utf-8")
    _css = read_asset("charts.css") + Path(__file__).with_name("widgets.css").read_text(encoding="utf-8")
    view = traitlets.Any({"tiles": [], "pieces": []}).tag(sync=True)
    height = traitlets.Int().tag(sync=True)
    name = traitlets.Unicode().tag(sync=True)

    def __init__(self, height: int, name: str) -> None:
        super().__init__(height=height, name=name, layout={"width": "100%"})
        self.tiles: list[Tile] = []
        self._click_listeners: list[Callable[[Datum], None]] = []
        self.on_msg(self._handle_message)

    def show(self, tiles: Iterable[Tile]) -> None:
        """Replace the displayed plots."""
        self.tiles = list(tiles)
        self.view = serialize_view(self.tiles)

    def on_click(self, listener: Callable[[Datum], None]) -> None:
        """Call `listener` with the datum of the topmost mark under each click."""
        self._click_listeners.append(listener)

    def click(self, datum: Datum) -> None:
        """Dispatch a click on the mark of `datum`."""
        for listener in self._click_listeners:
            listener(datum)

    def _handle_message(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        match message:
            case {"type": "load_vega"}:
                self.send({"script": get_vega_script()})
            case {"type": "click", "datum": datum}:
                self.click(datum)


class Dashboard(w.VBox):
    """A status line above controls and a `chart`.

    `height` is the chart's target height in a window 720 pixels high, of which JupyterLab leaves about 580.
    `status` is the status line's text, and `error` is the exception of the last action or None.
    """

    def __init__(self, height: int) -> None:
        super().__init__()
        self.add_class("fewfit")
        self.chart = Chart(height, name=re.sub(r"\B([A-Z])", r"_\1", type(self).__name__).lower())
        self.status = ""
        self.error: Exception | None = None
        self._status_line = w.HTML().add_class("fewfit-status")
        self._action_lock, self._is_in_action = threading.RLock(), False

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def set_children(self, *children: w.Widget) -> None:
        """Stack `children`, which must contain `self.chart`, under the status line."""
        self.children = [self._status_line, *children]

    def set_status(self, message: str, alert: bool = False) -> None:
        """Set the status line to the plain text `message`. `alert=True` styles it as an error."""
        attributes = 'class="fewfit-alert" role="alert"' if alert else 'role="status"'
        self.status, self._status_line.value = message, f"<span {attributes}>{escape_html(message)}</span>"

    @contextmanager
    def lock_action(self) -> Iterator[None]:
        """Run an action under the lock, from any thread. Control changes inside it trigger no other action.

        Every exception is displayed. All but ValueError and OSError, which indicate bad input, are re-raised.
        """
        with self._action_lock:
            self._is_in_action, self.error = True, None
            try:
                yield
            except (ValueError, OSError) as error:
                self.error = error
                self.set_status(str(error), alert=True)
            except Exception as error:
                self.error = error
                self.set_status(f"{type(error).__name__}: {error}", alert=True)
                raise
            finally:
                self._is_in_action = False

    def on_change(self, controls: Iterable[w.Widget], action: Callable[[], None]) -> None:
        """Run `action` when one of `controls` is clicked or changes its value."""
        for control in controls:
            if isinstance(control, w.Button):
                control.on_click(lambda _: self.run_action(action))
            else:
                control.observe(lambda _: self.run_action(action), "value")

    def on_mark_click(self, action: Callable[[Datum], None]) -> None:
        """Run `action` with the datum of each clicked mark."""
        self.chart.on_click(lambda datum: self.run_action(lambda: action(datum)))

    def run_action(self, action: Callable[[], None]) -> None:
        with self._action_lock:
            if not self._is_in_action:
                with self.lock_action():
                    action()
