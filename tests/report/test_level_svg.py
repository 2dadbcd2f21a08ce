from xml.etree import ElementTree

import numpy as np
import pytest

from stacking.plots.level_chart import ChartSeries, LevelChart
from stacking.report.level_svg import render_level_svg


def render_values(values, **fields):
    chart = LevelChart(
        labels=[f"<{index}&" for index in range(len(values))],
        series=[ChartSeries(name="value", values=np.array(values), colour="#123456")],
        y_label="y",
        bar_heights=np.ones(len(values)),
        bar_name="rows",
        **fields,
    )
    return ElementTree.fromstring(render_level_svg(chart))


def get_point_positions(svg):
    return [float(circle.get("cy")) for circle in svg.iter("circle") if len(circle)]


def test_level_svg_draws_points_at_the_gridlines_of_their_values():
    svg = render_values([0.0, 10, 4])
    gridlines = [path.get("d") for path in svg.iter("path") if path.get("class") == "gridline"]
    positions = [float(path.split()[1].partition("H")[0]) for path in gridlines]
    position_by_label = dict(zip((text.text for text in svg.iter("text")), positions, strict=False))
    assert get_point_positions(svg) == [position_by_label[label] for label in ("0", "10", "4")]


def test_level_svg_writes_a_clipped_value_in_place_of_its_point():
    svg = render_values([1.0, 2, 370], max_value=2)
    assert len(get_point_positions(svg)) == 2
    assert "370" in [text.text for text in svg.iter("text")]


@pytest.mark.parametrize("values", [[np.nan], [0.0, 0.0], [np.nan, 3.0]])
def test_level_svg_has_finite_coordinates_for_degenerate_values(values):
    assert b"nan" not in ElementTree.tostring(render_values(values))
