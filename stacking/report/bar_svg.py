"""Rendering labelled horizontal bars as SVG, for feature importance and contributions."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from stacking.plots.figure import COLOURS, shorten_label
from stacking.report.templates import load_template

# In the units of the view box, which are about one pixel.
_WIDTH = 500
_ROW_HEIGHT = 20
_CHARACTER_WIDTH = 6.8
_VALUE_WIDTH = 70
_GAP = 8
_MAX_LABEL_LENGTH = 39


def render_bar_svg(labels: Sequence[str], values: Sequence[float], texts: Sequence[str]) -> Markup:
    """Return an `<svg>` element with a bar from 0 to each value, followed by its text."""
    labels = [shorten_label(label, _MAX_LABEL_LENGTH) for label in labels]
    label_right = _CHARACTER_WIDTH * max(map(len, labels), default=0) + _GAP
    points = np.nan_to_num([0, *values])
    zero, *ends = np.interp(
        points, (points.min(), points.max()), (label_right + _GAP, _WIDTH - _VALUE_WIDTH)
    ).round(1)
    rows = [
        {
            "label": label,
            "left": min(zero, end),
            "right": max(zero, end),
            "colour": COLOURS[1] if end < zero else COLOURS[0],
            "text": text,
        }
        for label, end, text in zip(labels, ends, texts, strict=True)
    ]
    return Markup(
        load_template("bar_chart.svg").render(
            rows=rows, width=_WIDTH, row_height=_ROW_HEIGHT, label_right=label_right, zero=zero
        )
    )
