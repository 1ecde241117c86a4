"""Standard stand-ins for simulators, each with its ranges. They take columns by name.

The first five are from the literature on computer experiments: Ishigami and Homma (1990), Morris,
Mitchell and Ylvisaker (1993), Kenett and Zacks (1998), Forrester, Sobester and Keane (2008), and
Ben-Ari and Steinberg (2007).
"""

import numpy as np
from numpy import cos, log, pi, sin, sqrt

FUNCTIONS = {}


def over(**ranges):
    def register(function):
        FUNCTIONS[function.__name__] = function, ranges
        return function

    return register


@over(a=(-pi, pi), b=(-pi, pi), c=(-pi, pi))
def ishigami(a, b, c):
    return sin(a) + 7 * sin(b) ** 2 + 0.1 * c**4 * sin(a)


@over(
    rw=(0.05, 0.15),
    r=(100, 50_000),
    tu=(63_070, 115_600),
    hu=(990, 1110),
    tl=(63.1, 116),
    hl=(700, 820),
    length=(1120, 1680),
    kw=(9855, 12_045),
)
def borehole(rw, r, tu, hu, tl, hl, length, kw):
    reach = log(r / rw)
    return (
        2 * pi * tu * (hu - hl) / (reach * (1 + 2 * length * tu / (reach * rw**2 * kw) + tu / tl))
    )


@over(
    m=(30, 60),
    s=(0.005, 0.02),
    v0=(0.002, 0.01),
    k=(1000, 5000),
    p0=(90_000, 110_000),
    ta=(290, 296),
    t0=(340, 360),
)
def piston(m, s, v0, k, p0, ta, t0):
    force, gas = p0 * s + 19.62 * m - k * v0 / s, p0 * v0 * ta / t0
    volume = s / (2 * k) * (sqrt(force**2 + 4 * k * gas) - force)
    return 2 * pi * sqrt(m / (k + s**2 * gas / volume**2))


@over(
    sw=(150, 200),
    wfw=(220, 300),
    a=(6, 10),
    sweep=(-10, 10),
    q=(16, 45),
    taper=(0.5, 1),
    tc=(0.08, 0.18),
    nz=(2.5, 6),
    wdg=(1700, 2500),
    wp=(0.025, 0.08),
)
def wing_weight(sw, wfw, a, sweep, q, taper, tc, nz, wdg, wp):
    c = cos(np.radians(sweep))
    shape = (a / c**2) ** 0.6 * taper**0.04 * (100 * tc / c) ** -0.3
    return 0.036 * sw**0.758 * wfw**0.0035 * q**0.006 * shape * (nz * wdg) ** 0.49 + sw * wp


@over(rb1=(50, 150), rb2=(25, 70), rf=(0.5, 3), rc1=(1.2, 2.5), rc2=(0.25, 1.2), beta=(50, 300))
def otl_circuit(rb1, rb2, rf, rc1, rc2, beta):
    base, gain = 12 * rb2 / (rb1 + rb2), beta * (rc2 + 9)
    return ((base + 0.74) * gain + 11.35 * rf + 0.74 * rf * gain / rc1) / (gain + rf)


# The rest played no part in designing the model.


@over(**dict.fromkeys("abcde", (0, 1)))
def friedman(a, b, c, d, e):
    return 10 * sin(pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


@over(x=(-5, 10), z=(0, 15))
def branin(x, z):
    valley = z - 5.1 / (4 * pi**2) * x**2 + 5 / pi * x - 6
    return valley**2 + 10 * (1 - 1 / (8 * pi)) * cos(x) + 10


@over(**dict.fromkeys("abcd", (0, 1)))
def kinked(a, b, c, d):
    """Sobol's g-function."""
    return np.prod([(abs(4 * x - 2) + i) / (1 + i) for i, x in enumerate([a, b, c, d])], axis=0)


@over(**dict.fromkeys("abcdef", (0, 1)))
def hartmann(a, b, c, d, e, f):
    """Its least value is -3.32237."""
    widths = [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14]]
    widths += [[3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]]
    centres = [[1312, 1696, 5569, 124, 8283, 5886], [2329, 4135, 8307, 3736, 1004, 9991]]
    centres += [[2348, 1451, 3522, 2883, 3047, 6650], [4047, 8828, 8732, 5743, 1091, 381]]
    gaps = np.stack([a, b, c, d, e, f], axis=-1)[..., None, :] - np.divide(centres, 1e4)
    return -np.exp(-(widths * gaps**2).sum(axis=-1)) @ [1, 1.2, 3, 3.2]
