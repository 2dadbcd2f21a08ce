"""Rendering a `LevelChart` as SVG.

A pricing report has dozens of these charts. Matplotlib takes 75 ms and 20 kB for each.
"""

import math
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from stacking.plots.figure import TEXT_COLOUR
from stacking.plots.level_chart import LevelChart, format_compact
from stacking.report.templates import load_template

# In the units of the view box, which are about one pixel.
_HALF_WIDTH = 500
_FULL_WIDTH = 1028
_LEFT = 68
_RIGHT_MARGIN = 8
_VALUE_TOP = 28
_VALUE_BOTTOM = 200
_BAR_TOP = 222
_BAR_BOTTOM = 266
_LINE_HEIGHT = 20
_CHARACTER_WIDTH = 6.8
_LABEL_ROTATION_DEGREES = 40
_BAR_WIDTH_FRACTION = 0.8
_MAX_BAR_WIDTH = 70


@dataclass(frozen=True)
class _Scale:
    """A linear map from values to vertical coordinates, which clips at both ends."""

    value_range: tuple[float, float]
    coordinate_range: tuple[float, float]

    def to_coordinate(self, value: float) -> float:
        return round(float(np.interp(value, self.value_range, self.coordinate_range)), 1)


def render_level_svg(chart: LevelChart) -> Markup:
    """Return `chart` as an `<svg>` element that the report's style sheet colours."""
    width = _FULL_WIDTH if chart.is_full_width else _HALF_WIDTH
    right = width - _RIGHT_MARGIN
    level_width = (right - _LEFT) / len(chart.labels)
    label_width = _CHARACTER_WIDTH * max(map(len, chart.labels))
    rotation = _LABEL_ROTATION_DEGREES if label_width + _CHARACTER_WIDTH > level_width else 0
    height = _BAR_BOTTOM + _LINE_HEIGHT + label_width * math.sin(math.radians(rotation))
    if chart.x_label:
        height += _LINE_HEIGHT

    lower, upper = chart.compute_y_limits()
    ticks = MaxNLocator(6, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3).tick_values(lower, upper)
    max_bar_height = float(chart.bar_heights.max()) or 1
    return Markup(
        load_template("level_chart.svg").render(
            chart=chart,
            width=width,
            height=round(height),
            left=_LEFT,
            right=right,
            centres=(_LEFT + level_width * (np.arange(len(chart.labels)) + 0.5)).round(1).tolist(),
            bar_width=round(min(_BAR_WIDTH_FRACTION * level_width, _MAX_BAR_WIDTH), 1),
            rotation=rotation,
            value_scale=_Scale((lower, upper), (_VALUE_BOTTOM, _VALUE_TOP)),
            bar_scale=_Scale((0, max_bar_height), (_BAR_BOTTOM, _BAR_TOP)),
            ticks=[tick for tick in ticks if lower <= tick <= upper],
            character_width=_CHARACTER_WIDTH,
            text_colour=TEXT_COLOUR,
            format_compact=format_compact,
            is_finite=math.isfinite,
        )
    )
