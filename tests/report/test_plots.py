"""Tick labels can be read, and say the true values, at any magnitude."""

from itertools import pairwise

import numpy as np
import pytest

from fewlabels._report import plots

RANGES = [
    (-3e-12, 8e-12, False),
    (0.00011, 0.00019, False),
    (-180_000, 520_000, False),
    (1e9 + 0.1, 1e9 + 0.9, False),
    (2e14, 9e17, False),
    (2100, 7900, True),
    (3e-9, 4e11, True),
    (0.02, 3, True),
]


@pytest.mark.parametrize(("low", "high", "is_log"), RANGES)
def test_labels_do_not_overlap_and_read_back_as_their_ticks(low, high, is_log):
    values = (np.geomspace if is_log else np.linspace)(low, high, 20)
    figure = plots.predicted_against_measured(values, values, np.zeros(20, bool), is_log)
    figure.set_dpi(150)
    plots.png(figure)

    for axis in figure.axes[0].xaxis, figure.axes[0].yaxis:
        labels = [each for each in axis.get_ticklabels(which="both") if each.get_text()]
        boxes = [label.get_window_extent() for label in labels]
        assert len(boxes) >= 2
        assert not any(first.overlaps(second) for first, second in pairwise(boxes))
        assert all(box.x0 >= 0 and box.x1 <= figure.bbox.width for box in boxes)
        read = [float(each.get_text().replace(",", "").replace("\u2212", "-")) for each in labels]
        tolerance = {"rtol": 1e-9} if is_log else {"rtol": 0, "atol": 1e-4 * (high - low)}
        np.testing.assert_allclose(read, axis.get_majorticklocs(), **tolerance)
