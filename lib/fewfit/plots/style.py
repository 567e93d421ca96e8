"""The shared figure style. Figures bypass pyplot, so that none is retained or displayed twice."""

import colorsys
import io
from collections.abc import Callable, Iterable
from functools import wraps
from itertools import cycle
from typing import Any

import matplotlib as mpl
import seaborn as sns
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from PIL import Image
lazy from pypdf import PdfWriter

from fewfit.plots.names import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    INDIGO,
    MODEL_SEPARATOR,
    OLIVE,
    ORANGE,
    PINK,
    RED,
    SKY,
    split_name,
)

COLUMN_WIDTH, PAGE_WIDTH = 3.5, 7.16  # inches, in a journal of two columns

_STRATEGIES = {
    "random": ("Random", GREY),
    "qbc": ("QBC", ORANGE),
    "emcm": ("EMCM", SKY),
    "gsx": ("GSx", GREEN),
    "gsy": ("GSy", BLUE),
    "igs": ("iGS", RED),
    "rd_igs": ("RD-iGS", PINK),
    "lcmd": ("LCMD", OLIVE),
    "irdm": ("iRDM", "#117733"),
    "fw_igs": ("FW-iGS", "#aa4499"),
    "bait": ("BAIT", "#661100"),
    "margin": ("Margin", SKY),
    "entropy": ("Entropy", PINK),
    "auto": ("Auto", INDIGO),
}

RC_PARAMS: dict[Any, Any] = {
    **sns.axes_style("whitegrid"),
    **sns.plotting_context("paper", font_scale=1.1),
    "font.family": "DejaVu Sans",
    "axes.prop_cycle": cycler(color=[BLUE, RED, GREEN, ORANGE, SKY, PINK, INDIGO, OLIVE]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "pdf.fonttype": 42,  # embedded TrueType; journals reject matplotlib's default, Type 3
    "text.parse_math": False,  # a user's column called "cost in $ per $" stays text
}


def format_model_label(model: str) -> str:
    """Return a model's display name."""
    return "Gaussian process" if model == "auto" else model


def label(name: str) -> str:
    """Return a strategy's display name, as the papers print it.

    Parameters
    ----------
    name : str
        A strategy, such as "igs", or a strategy and its model, such as "igs + ridge".
    """
    strategy, model = split_name(name)
    display_name = _STRATEGIES[strategy][0] if strategy in _STRATEGIES else strategy
    settings = ", ".join(map(format_model_label, model.split(", ")))
    return display_name + MODEL_SEPARATOR + settings if model else display_name


def get_strategy_colours(names: Iterable[str]) -> dict[str, str]:
    """Map names to colours: fixed for built-in strategies, with a different shade for each model."""
    fallback_colours = cycle([BLACK, "#882255", "#44aa99", "#8c510a"])
    latest: dict[str, str] = {}
    palette = {}
    for name in dict.fromkeys(names):
        strategy = split_name(name)[0]
        if strategy in latest:
            latest[strategy] = _make_shade(latest[strategy])
        else:
            latest[strategy] = _STRATEGIES[strategy][1] if strategy in _STRATEGIES else next(fallback_colours)
        palette[name] = latest[strategy]
    return palette


def _make_shade(colour: str) -> str:
    """Darken `colour`, or lighten it if it is already dark."""
    lightness = colorsys.rgb_to_hls(*to_rgb(colour))[1]
    return to_hex(sns.set_hls_values(colour, l=lightness * 0.55 if lightness > 0.34 else lightness + 0.35))


def apply_style[**P, T](draw: Callable[P, T]) -> Callable[P, T]:
    """Decorate `draw` to run with `RC_PARAMS`, without changing the global rcParams."""

    @wraps(draw)
    def call_with_style(*args: P.args, **kwargs: P.kwargs) -> T:
        with mpl.rc_context(RC_PARAMS):
            return draw(*args, **kwargs)

    return call_with_style


def create_figure(width: float, height: float) -> Figure:
    """Create a figure, sized in inches. It is printed in one column if `width` <= 5, else across a page."""
    return Figure(figsize=(width, height), layout="constrained")


@apply_style
def render_png(figure: Figure) -> bytes:
    """Render a 256-colour PNG without date or version metadata."""
    original, quantized = io.BytesIO(), io.BytesIO()
    figure.savefig(original, format="png", dpi=110, pil_kwargs={"compress_level": 1})
    image = Image.open(original).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(quantized, "png", optimize=True)
    return quantized.getvalue()


@apply_style
def render_journal_pdf(figure: Figure) -> bytes:
    """Render a PDF with embedded fonts and no date, scaled to `COLUMN_WIDTH` or `PAGE_WIDTH`."""
    original, scaled = io.BytesIO(), io.BytesIO()
    figure.savefig(original, format="pdf", dpi=300, metadata={"CreationDate": None})
    width = figure.get_figwidth()
    document = PdfWriter(clone_from=original)
    document.pages[0].scale_by((COLUMN_WIDTH if width <= 5 else PAGE_WIDTH) / width)
    document.pages[0].compress_content_streams()
    document.write(scaled)
    return scaled.getvalue()
