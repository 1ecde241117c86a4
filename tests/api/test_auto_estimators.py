import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import fewlabels
from fewlabels import AutoClassifier, AutoRegressor
from tests.helpers import lab_table

TABLE, LABELS = lab_table()


# scikit-learn's own check of the labels casts NaN to a whole number.
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@parametrize_with_checks([AutoRegressor(), AutoClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_frames_columns_are_checked_by_name():
    check_dataframe_column_names_consistency("AutoRegressor", AutoRegressor())


def test_a_frame_may_hold_text_dates_and_blanks():
    table = TABLE.assign(made=TABLE.made.where(TABLE.index % 9 > 0))
    scores = cross_val_score(AutoRegressor(), table, LABELS, cv=2, scoring="neg_mean_squared_error")
    assert -scores.mean() < 1.5  # The noise's variance is 1, and that of the labels over 150.


def test_the_estimators_are_stored_whole(tmp_path):
    regressor = AutoRegressor(bounds=(0, 200)).fit(TABLE[:60], LABELS[:60])
    classifier = AutoClassifier().fit(TABLE[:60], np.where(LABELS > 70, "high", "low")[:60])
    for estimator, method in (regressor, "predict_interval"), (classifier, "predict_proba"):
        fewlabels.save(estimator, tmp_path / "m.npz")
        loaded = fewlabels.load(tmp_path / "m.npz")
        assert loaded.get_params() == estimator.get_params()
        np.testing.assert_array_equal(
            *(getattr(each, method)(TABLE) for each in (loaded, estimator))
        )
