"""Where the kernels keep each number. Stored models depend on these positions."""

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray

# A model has one output, or one for each of three or more classes. Its ``slots`` have the shape
# (outputs, features + 1, N_SLOTS), with the intercept last. A feature's slots lie together, so
# that a hashed row costs one trip to memory for each feature.
N_SLOTS = 5
WEIGHT = 0
SQUARES = 1  # the sum of importance * (slope * x / scale)^2
SCALE = 2  # the largest |x| so far
UNCONFIRMED = 3  # see ``updates.track_scales``
SHRUNK_AT = 4  # the clock when the penalties last reached this weight

# Each output's ``totals``.
N_TOTALS = 3
IMPORTANCE = 0  # of the rows learned from
NORMS = 1  # the sum of importance * |x / scale|^2
CLOCK = 2  # the learning rate, integrated over importance

# The ``tally`` of progressive validation. Its sums are weighted by importance.
N_TALLIES = 8
ROWS, LABELS, MASS, LOSS, MISTAKES, LABEL_MEAN, LABEL_SPREAD, OVERFLOWS = range(N_TALLIES)

# The ``settings``, as an array: a tuple of numbers would be typed afresh at every call.
LOSS_CODE, RATE, IS_ADAPTIVE, DECAY, L1, L2, TAU, HAS_INTERCEPT = range(8)

# What every kernel is given: the slots, totals and settings, and the ``Rows.arrays``.
ModelArrays = tuple[FloatArray, FloatArray, FloatArray]
RowArrays = tuple[IntArray, IntArray, FloatArray, FloatArray, np.ndarray, FloatArray]
