import pytest

from competitions import retention
from stacking import coefficient_table

# Each term's estimate and standard error.
PUBLISHED_COEFFICIENTS = {
    "intercept": (-0.0964345, 0.4095179),
    "claim.ind": (0.3547357, 0.0703431),
    "sales.channel Online": (0.6104939, 0.1031104),
    "sales.channel Phone": (0.8308277, 0.0628602),
    "credit low": (1.5090241, 0.0742303),
    "credit medium": (0.6283415, 0.0714722),
    "zip 2": (1.3075537, 0.1459212),
    "zip 5": (0.3924349, 0.1005980),
    "zip 8": (0.4077199, 0.0949045),
    "zip 9": (0.5112482, 0.1183128),
    "n.adults": (-0.0154627, 0.0296857),
    "n.children": (0.0145507, 0.0240757),
    "tenure": (0.0378312, 0.0063443),
    "len.at.res": (-0.0919500, 0.0247059),
    "ni.age": (-0.0538695, 0.0090701),
    "ni.marital.status": (-0.4807568, 0.0712064),
    "n.adults × n.children": (0.0528847, 0.0093483),
    "len.at.res × ni.age": (0.0015699, 0.0005479),
}


def test_coefficient_table_matches_published_coefficients(get_data_directory):
    train = retention.read_tables(get_data_directory("retention")).train
    complete_rows = train.drop_nulls().with_columns(retention.ZIP_REGION)
    terms = [*retention.PUBLISHED_MAIN_EFFECTS, *retention.PUBLISHED_INTERACTIONS]
    coefficients = coefficient_table(complete_rows, "cancel", terms)
    assert len(complete_rows) == 7365
    assert set(coefficients["term"]) == set(PUBLISHED_COEFFICIENTS)
    for term, estimate, standard_error, *_ in coefficients.rows():
        expected_estimate, expected_standard_error = PUBLISHED_COEFFICIENTS[term]
        assert estimate == pytest.approx(expected_estimate, abs=1e-6)
        assert standard_error == pytest.approx(expected_standard_error, abs=1e-5)
