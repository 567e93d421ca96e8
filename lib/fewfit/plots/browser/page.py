"""HTML pages that draw plots with no network and no kernel."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from html import escape
from importlib.metadata import version
from pathlib import Path

lazy import vl_convert

from fewfit._files import write_atomically
from fewfit.data.download import get_cache_directory
from fewfit.plots.browser.plot import Tile, serialize_view


def read_asset(name: str) -> str:
    """The text of a script or style sheet in this package."""
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


@cache
def get_vega_script() -> str:
    """JavaScript that sets `globalThis.fewfitVega` to Vega-Embed. Cached on disk: bundling takes a second."""
    cache_path = get_cache_directory() / f"vega-embed-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return cache_path.read_text(encoding="utf-8")
    bundle = vl_convert.javascript_bundle("globalThis.fewfitVega = vegaEmbed;")
    script = f'(() => {{"use strict";\n{bundle}\n}})();'
    with suppress(OSError):
        write_atomically(cache_path, script.encode())
    return script


def build_page_script() -> str:
    """The JavaScript that draws the output of `render_charts`."""
    on_load = 'addEventListener("DOMContentLoaded", drawEmbeddedViews);\n'
    return "\n".join([get_vega_script(), read_asset("charts.js"), on_load])


def render_charts(tiles: Iterable[Tile], height: int = 320, name: str = "view") -> str:
    """HTML for the `body` of `render_page`.

    `height` is the target in pixels for a window 720 pixels high. `name` is the stem of the saved SVG file.
    """
    view = serialize_view(tiles) | {"height": height, "name": name}
    text = json.dumps(view, separators=(",", ":")).replace("<", r"\u003c")  # "</script" would end the element
    return f'<div class="fewfit-view"><script type="application/json">{text}</script></div>'


def render_page(title: str, body: str, head: str | None = None) -> str:
    """An HTML document that follows the browser's light or dark theme.

    `title` is plain text; `body` is HTML in which user input is already escaped. `head` is HTML that loads
    the style sheets and `build_page_script`. By default both are inlined, which adds about 1 MB.
    """
    if head is None:
        script = build_page_script().replace("</script", r"<\/script").replace("<!--", r"\x3c!--")
        head = f"<style>{read_asset('page.css')}{read_asset('charts.css')}</style><script>{script}</script>"
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title>{head}</head>\n<body>{body}</body></html>\n"
    )
