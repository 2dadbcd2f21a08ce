from dataclasses import replace
from importlib.metadata import version

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stacking import Constant, LightGBM, Linear, Stack, Stage, TargetEncode
from stacking.core import versions
from stacking.training import cache
from synthetic_data import OUTCOMES, SMALL_LIGHTGBM, make_table

TABLE = make_table(200)
FIRST = Stage("first", "flag", [SMALL_LIGHTGBM, Linear()], prepare=[TargetEncode()])
SECOND = Stage("second", "flag", [SMALL_LIGHTGBM], uses=["first"])


@pytest.fixture
def count_fits(tmp_path):
    def fit_with_cache(steps, table=TABLE, **options):
        model = Stack(steps, OUTCOMES, id="id", **options).fit(table, cache=tmp_path)
        return model.training_result.fit_count

    return fit_with_cache


def test_cache_refits_only_the_changed_stage(count_fits):
    assert count_fits([FIRST, SECOND]) == 2 * 25 + 15
    assert count_fits([FIRST, SECOND]) == 0
    assert count_fits([FIRST, replace(SECOND, learners=[LightGBM(n_estimators=3)])]) == 15


def test_cache_fits_only_the_added_member(count_fits, tmp_path, monkeypatch):
    assert count_fits([FIRST]) == 2 * 15
    extended = replace(FIRST, learners=[Constant(), *FIRST.learners])
    stack = Stack([extended], OUTCOMES, id="id")
    expected = stack.fit(TABLE).oof
    monkeypatch.setattr(TargetEncode, "encode", lambda *_: pytest.fail("The encoder was refitted."))
    assert count_fits([extended]) == 15
    assert_frame_equal(stack.fit(TABLE, cache=tmp_path).oof, expected, check_exact=True)


def test_cache_refits_after_a_column_or_feature_changes(count_fits):
    steps = [Stage("s", "flag", [SMALL_LIGHTGBM])]
    assert count_fits(steps, features=[pl.col("a").abs().alias("f")]) == 15
    assert count_fits(steps, features=[pl.col("b").abs().alias("f")]) == 15
    doubled = TABLE.with_columns(pl.col("a") * 2)
    assert count_fits(steps, doubled, features=[pl.col("b").abs().alias("f")]) == 15


def test_cache_refits_corrupt_entry(count_fits, tmp_path):
    steps = [Stage("s", "flag", [SMALL_LIGHTGBM])]
    count_fits(steps)
    path = next(tmp_path.iterdir())
    path.write_bytes(path.read_bytes()[:-20])
    assert count_fits(steps) == 1


def test_cache_refits_after_xgboost_upgrade(count_fits, monkeypatch):
    steps = [Stage("s", "flag", [Constant()])]
    monkeypatch.setattr(cache, "_compute_code_hash", cache._compute_code_hash.__wrapped__)
    assert [count_fits(steps), count_fits(steps)] == [5, 0]
    monkeypatch.setattr(versions, "version", lambda name: "99" if "xgb" in name else version(name))
    assert count_fits(steps) == 5


def test_cache_does_not_unpickle_the_entries_of_another_user(
    count_fits, monkeypatch, tmp_path_factory
):
    steps = [Stage("s", "flag", [Constant()])]
    count_fits(steps)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("other_user")))
    monkeypatch.setattr(cache.pickle, "loads", lambda _: pytest.fail("An entry was unpickled."))
    assert count_fits(steps) == 5


def test_cache_rejects_an_entry_under_another_key(tmp_path):
    fit_cache = cache.FitCache(tmp_path)
    fit_cache.write_result("a", 1)
    (tmp_path / "a.fit").copy(tmp_path / "b.fit")
    assert [fit_cache.read_result("a"), fit_cache.read_result("b")] == [1, None]
