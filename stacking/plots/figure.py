"""The shared plot style, figure construction and SVG rendering."""

import io
import re
import warnings
from collections.abc import Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from numpy.typing import ArrayLike

# `render_svg` replaces this with the page's text colour, so plots suit light and dark themes.
TEXT_COLOUR = "#22262b"
GREY = "#8a9099"
COLOURS = ("#2f7fd1", "#e0782a", "#2aa17a", "#c25bb0", "#b09a1c", "#7d6ee0", "#d9535b", "#3aa9c4")
FULL_WIDTH_INCHES = 10
HALF_WIDTH_INCHES = 4.8
BAR_HEIGHT_INCHES = 0.22
_STYLE: Any = {
    "axes.edgecolor": GREY,
    "axes.facecolor": "none",
    "axes.labelcolor": TEXT_COLOUR,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "stacking",
    "text.color": TEXT_COLOUR,
    "text.parse_math": False,
    "xtick.color": GREY,
    "xtick.labelcolor": TEXT_COLOUR,
    "ytick.color": GREY,
    "ytick.labelcolor": TEXT_COLOUR,
}
apply_style = rc_context(_STYLE)


def create_figure(
    x_label: str = "", y_label: str = "", *, width: float = HALF_WIDTH_INCHES, height: float = 3.2
) -> tuple[Figure, Axes]:
    """Return a figure and its one axes. `width` and `height` are in inches."""
    figure = Figure(figsize=(width, height), layout="tight")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.locator_params(nbins=5)
    return figure, axes


def shorten_label(label: object, max_length: int = 30) -> str:
    """Return printable text with the middle elided, since similar names differ at their ends.

    >>> shorten_label("vehicle_age_in_years", 10)
    'vehic…ears'
    """
    text = "".join(character if character.isprintable() else " " for character in str(label))
    if len(text) <= max_length:
        return text
    half_length = max_length // 2
    return f"{text[:half_length]}…{text[1 - half_length :]}"


def plot_bars(names: Sequence[str], values: ArrayLike, x_label: str) -> Figure:
    """Plot horizontal bars, with the first name at the top."""
    figure, axes = create_figure(x_label, height=0.8 + BAR_HEIGHT_INCHES * max(len(names), 3))
    axes.barh(range(len(names)), values, height=0.7)
    axes.set_yticks(range(len(names)), [shorten_label(name) for name in names])
    axes.invert_yaxis()
    return figure


@apply_style
def render_svg(figure: Figure) -> str:
    """Return `figure` as an `<svg>` element for an HTML page."""
    buffer = io.StringIO()
    omitted_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with warnings.catch_warnings():
        # The browser renders the text, so it does not matter if Matplotlib's font lacks a glyph.
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(buffer, format="svg", transparent=True, metadata=omitted_metadata)
    document = buffer.getvalue()
    element = document[document.index("<svg") :]
    return re.sub(rf"(fill|stroke): {TEXT_COLOUR}", r"\1: currentColor", element)
