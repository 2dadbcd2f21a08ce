import pytest

from stacking import StackingError
from stacking.learners.glm.formula import parse_formula, remove_offsets

COLUMNS = ["age", "region", "sum insured", "discount"]


def describe_terms(formula):
    terms = parse_formula(formula, COLUMNS)
    return [tuple((factor.column, factor.kind) for factor in term) for term in terms]


def test_parse_formula_expands_the_dot_to_the_unnamed_columns():
    assert describe_terms("bands(`sum insured`, [1000]) + region + . - discount") == [
        (("sum insured", "bands"),),
        (("region", "plain"),),
        (("age", "auto"),),
    ]


def test_parse_formula_reads_iso_dates_as_days_since_1970():
    ((factor,),) = parse_formula("bands(age, ['1971-01-01'])", COLUMNS)
    assert factor.breakpoints == (365,)


def test_remove_offsets_keeps_the_offset_column_out_of_the_dot():
    terms = describe_terms(remove_offsets(". + offset(log(discount))"))
    assert [column for ((column, _),) in terms] == ["age", "region", "sum insured"]


@pytest.mark.parametrize("template", ["{}", "bands(age, {})", "log({})", "{{{}}}"])
def test_parse_formula_evaluates_no_code(template, tmp_path):
    path = tmp_path / "created"
    with pytest.raises(StackingError, match="invalid term"):
        parse_formula(template.format(f"open({str(path)!r}, 'w')"), COLUMNS)
    assert not path.exists()


@pytest.mark.parametrize(
    ("formula", "expected_phrase"),
    [
        ("y ~ age", "right-hand side"),
        ("age +", "cannot be parsed"),
        ("age - 1", "no intercept"),
        ("Age", "did you mean"),
        ("bands(age)", "invalid term"),
        ("bands(age, 25)", "in place of a list"),
        ("bands(age, [40, 25])", "increasing order"),
        ("bands(log(age), [3])", "invalid term"),
        ("bs(age, degree=4)", "`degree` is 4"),
        ("bs(age, df=2)", "`df` from 3"),
        ("clip(age, 5, 1)", "lower bound"),
        ("age:region:discount", "exactly two"),
        ("auto(age):region", "cannot contain auto"),
        ("(.):region", "dot in an interaction"),
    ],
)
def test_parse_formula_rejects_invalid_text(formula, expected_phrase):
    with pytest.raises(StackingError, match=expected_phrase):
        parse_formula(formula, COLUMNS)
