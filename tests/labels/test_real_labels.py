"""Labels that are skewed, bounded, mostly zero, limits, replicated or mistyped."""

import warnings

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import gmean, norm

import fewlabels
from fewlabels import InputError

POOL = np.random.default_rng(0).uniform(-1, 1, (800, 3))
NOISE = np.random.default_rng(1).normal(size=800)
CURVE = 2 * POOL[:, 0] + np.sin(2 * POOL[:, 1]) + POOL[:, 2] ** 2
SKEWED = np.exp(1.5 * CURVE + 0.5 * NOISE)


@pytest.fixture(scope="module")
def selection():
    return fewlabels.select(POOL, 80, random_state=0)


def rmse(model, labels):
    return np.sqrt(np.mean((model.predict(POOL) - labels) ** 2))


def covered(model, labels, pool=POOL):
    lower, upper = model.predict_interval(pool)
    return (lower <= labels) & (labels <= upper)


@pytest.mark.parametrize(
    "options", [{}, {"scale": "log"}, {"scale": "log", "model": "linear"}], ids=str
)
def test_a_log_normal_label_is_predicted_by_its_mean_and_not_its_median(options):
    median = np.exp(POOL @ [2, 1, 0.5])
    selection = fewlabels.select(POOL, 200, random_state=0)
    model = fewlabels.fit(selection, (median * np.exp(NOISE))[selection], **options)
    assert model.scale == "log"
    # 200 labels give the level to within 7%, and the variance's part to within 5%.
    assert gmean(model.predict(POOL) / median) == pytest.approx(np.exp(0.5), rel=0.2)


def test_intervals_of_a_skewed_label_are_positive_and_hold_at_both_ends(selection):
    model = fewlabels.fit(selection, SKEWED[selection])
    assert model.predict_interval(10 * POOL)[0].min() >= 0
    for far in 1e6, 1e50:
        assert np.isfinite(model.predict_interval(far * POOL)).all()
    assert covered(model, SKEWED).mean() < 0.98
    for fifth in np.array_split(covered(model, SKEWED)[np.argsort(CURVE)], 5):
        assert fifth.mean() > 0.78


def test_a_long_tailed_column_is_not_followed_a_thousand_ranges_out():
    pool = np.c_[POOL[:, :2], np.exp(2 * NOISE)]
    labels = CURVE + 0.3 * NOISE
    chosen = fewlabels.select(pool, 60, random_state=0)
    assert abs(fewlabels.fit(chosen, labels[chosen]).predict([[0, 0, 1e6]])[0]) < np.ptp(labels)


def test_the_scale_can_be_set(selection):
    assert fewlabels.fit(selection, SKEWED[selection], scale="linear").scale == "linear"
    assert fewlabels.fit(selection, CURVE[selection]).scale == "linear"


def test_labels_that_are_never_negative_have_a_floor_that_bounds_lift(selection):
    labels, far = 2 + POOL[:, 0], [[-5.0, 0, 0]]
    assumed = fewlabels.fit(selection, labels[selection])
    assert (assumed.bounds, assumed.predict(far)[0]) == ((0, None), 0)
    for options in {"bounds": (None, None)}, {"model": "linear"}:
        assert fewlabels.fit(selection, labels[selection], **options).predict(far) == pytest.approx(
            -3
        )


@pytest.mark.parametrize("model", ["auto", "linear", "trees"])
def test_nothing_passes_the_bounds(selection, model, tmp_path):
    labels = np.clip(50 + 30 * CURVE + 10 * NOISE, 0, 100)
    fitted = fewlabels.fit(selection, labels[selection], bounds=(0, 100), model=model)
    fewlabels.save(fitted, tmp_path / "m.npz")
    loaded = fewlabels.load(tmp_path / "m.npz")
    answers = np.r_[[loaded.predict(3 * POOL)], loaded.predict_interval(3 * POOL)]
    assert (answers.min(), answers.max()) == (0, 100)
    assert answers[1:] == pytest.approx(np.array(fitted.predict_interval(3 * POOL)))


def test_intervals_hold_where_a_label_that_is_mostly_zero_is_not():
    shares = []
    for seed in range(8):
        random = np.random.default_rng(seed)
        pool = random.normal(size=(2000, 3))
        labels = (pool[:, 0] + 0.3 * random.normal(size=2000) > 0.94) * random.normal(20, 3, 2000)
        selection = fewlabels.select(pool, 120, random_state=seed)
        model = fewlabels.fit(selection, labels[selection])
        assert model.predict_interval(pool)[0].min() >= 0
        shares.append(covered(model, labels, pool)[pool[:, 0] > 0.94].mean())
    # About 25 labels lie there, so one run's share has a standard deviation of 0.06.
    assert np.mean(shares) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "sqrt"}, "The scales are 'auto'"),
        ({"scale": "log"}, r"position \d+ has no logarithm"),
        ({"bounds": (0, 100)}, "is outside the bounds"),
        ({"bounds": (5, 1)}, "lowest value"),
        ({"bounds": 5}, "lowest value"),
        ({"bounds": (0, np.nan)}, "lowest value"),
    ],
)
def test_a_scale_or_bounds_that_cannot_hold_are_refused(selection, options, message):
    with pytest.raises(InputError, match=message):
        fewlabels.fit(selection, CURVE[selection], **options)


def test_classes_have_no_bounds(selection):
    with pytest.raises(InputError, match="no scale and no bounds"):
        fewlabels.fit(selection, CURVE[selection] > 0, bounds=(0, 1))


def censored(labels, low=-np.inf, high=np.inf):
    return [f"<{low}" if y < low else f"> {high}" if y > high else y for y in labels]


def test_limits_give_the_slopes_of_a_tobit_fit():
    labels = POOL @ [2, 1, 0] + 0.5 * NOISE
    selection = fewlabels.select(POOL, 150, method="uniform", random_state=0)
    columns, given = np.c_[np.ones(150), POOL[selection]], labels[selection]

    def loss(b):
        means, spread = columns @ b[:4], np.exp(b[4])
        inside = np.where(
            given > 1.5, norm.logsf(1.5, means, spread), norm.logpdf(given, means, spread)
        )
        return -np.where(given < -0.5, norm.logcdf(-0.5, means, spread), inside).sum()

    model = fewlabels.fit(selection, censored(given, -0.5, 1.5), model="linear")
    # Taking the limits for values would nearly halve the slopes.
    expected = minimize(loss, np.zeros(5)).x[:4]
    assert [term.value for term in model.coefficients] == pytest.approx(expected, abs=0.15)
    assert model.rmse.value == pytest.approx(0.5, abs=0.1)


def test_with_the_lowest_labels_as_limits_the_error_and_its_estimate_hold():
    losses, claims = [], []
    for seed in range(6):
        labels = 10 + CURVE + 0.5 * np.random.default_rng(seed).normal(size=800)
        selection = fewlabels.select(POOL, 80, random_state=seed)
        exact = fewlabels.fit(selection, labels[selection])
        model = fewlabels.fit(selection, censored(labels[selection], np.quantile(labels, 0.3)))
        losses.append(rmse(model, labels) / rmse(exact, labels))
        claims.append(model.rmse.value / rmse(model, labels))
    assert np.mean(losses) < 1.15
    assert np.mean(claims) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("word", ["ND", "n.d.", "<LOD", "BDL"])
def test_not_detected_asks_for_the_limit(selection, word):
    with pytest.raises(InputError, match=r"position 2: .* Type the limit of detection"):
        fewlabels.fit(selection, [1, 2, word, *range(77)])


def test_limits_alone_are_too_few(selection):
    with pytest.raises(InputError, match="2 exact labels beside the limits"):
        fewlabels.fit(selection, [1, 2, *["<1"] * 78])
    with pytest.raises(InputError, match="0 exact labels"):
        fewlabels.fit(selection, ["<1"] * 80)


def test_a_label_below_zero_lifts_the_floor(selection):
    model = fewlabels.fit(selection, censored(CURVE[selection], 0))
    assert model.bounds == (None, None)
    assert model.predict(POOL).min() < -1


def test_a_limit_at_zero_has_a_logarithm(selection):
    labels = np.exp(CURVE / 2 + NOISE / 8)
    exact = fewlabels.fit(selection, labels[selection])
    model = fewlabels.fit(selection, [">0"] * 3 + labels[selection][3:].tolist())
    assert rmse(model, labels) < 1.15 * rmse(exact, labels)


def test_a_handful_of_labels_over_orders_of_magnitude_get_a_log_scale():
    labels, few = np.exp(POOL @ [4, 2, 0] + NOISE / 10), fewlabels.select(POOL, 10, random_state=0)
    assert rmse(fewlabels.fit(few, labels[few]), labels) < labels.std() / 3


def test_replicates_are_all_used_and_show_the_noise():
    selection = fewlabels.select(POOL, 30, random_state=0)
    readings = CURVE[selection, None] + np.random.default_rng(0).normal(size=(30, 4))
    model = fewlabels.fit(selection, readings.tolist(), model="linear")
    of_means = fewlabels.fit(selection, readings.mean(axis=1), model="linear")
    assert model.predict(POOL) == pytest.approx(of_means.predict(POOL))
    assert (model.n_labels, of_means.measurement_noise) == (120, None)
    assert model.measurement_noise == pytest.approx(readings.var(axis=1, ddof=1).mean() ** 0.5)


@pytest.mark.parametrize("model", ["auto", "trees", "linear"])
@pytest.mark.parametrize("as_rows", [False, True], ids=["replicates", "twin rows"])
def test_copies_of_a_row_do_not_predict_one_another(model, as_rows):
    """Each row's own effect is noise, which only its copies would give away."""
    readings = NOISE[:20, None] + 0.01 * NOISE[100:200].reshape(20, 5)
    pool = np.r_[POOL[:20].repeat(5 if as_rows else 1, axis=0), POOL[20:]]
    count = len(pool) - 780
    selection = fewlabels.select(pool, count, exclude=range(count, len(pool)), method="uniform")
    labels = readings.ravel() if as_rows else readings.tolist()
    with warnings.catch_warnings(action="ignore"):
        assert fewlabels.fit(selection, labels, model=model).rmse.value > 0.7 * NOISE[:20].std()


def test_where_every_row_is_a_twin_of_a_labelled_one_the_error_is_the_noise():
    pool = np.random.default_rng(0).integers(4, size=(800, 2))
    labels = 5 * NOISE[:16].reshape(4, 4)[*pool.T] + NOISE
    selection = fewlabels.select(pool, 120, random_state=0)
    model = fewlabels.fit(selection, labels[selection])
    assert model.rmse.lower < np.std(model.predict(pool) - labels) < model.rmse.upper < 1.5


@pytest.mark.parametrize("factor", [10, -1, 1000])
@pytest.mark.parametrize(
    "labels", [450 + 10 * CURVE + 4 * NOISE, np.exp(CURVE / 2 + NOISE / 8)], ids=["level", "skewed"]
)
def test_one_slip_is_flagged_and_costs_little(selection, labels, factor):
    given = labels[selection]
    clean, at = fewlabels.fit(selection, given), np.argsort(given)[55]
    given[at] *= factor
    model = fewlabels.fit(selection, given)

    assert model.suspect_rows.tolist() == [selection.rows[at]]
    assert rmse(model, labels) < 1.05 * rmse(clean, labels)
    widths = [np.diff(each.predict_interval(POOL), axis=0).mean() for each in (model, clean)]
    assert widths[0] < 1.5 * widths[1]
    # Were it real, one label in eighty would be as far off.
    expected = np.hypot(clean.rmse.value, (given[at] - given[at] / factor) / np.sqrt(80))
    assert expected / 2 < model.rmse.value < 2 * expected


@pytest.mark.parametrize("seed", range(4))
def test_a_real_heavy_tail_is_kept(selection, seed):
    labels = np.exp(CURVE) * np.random.default_rng(seed).lognormal(0, 1, 800)
    model = fewlabels.fit(selection, labels[selection])
    assert not model.notes
    assert model.predict(POOL).mean() == pytest.approx(np.exp(CURVE + 0.5).mean(), rel=0.4)
