import polars as pl

from stacking import Repeat


def test_repeat_repredicts_only_changed_rows_and_stops_on_a_cycle():
    labels = pl.Enum(list("abcde"))
    next_values = {"b": "c", "c": "c", "d": "e", "e": "d"}
    table = pl.DataFrame({"now": list("acd"), "first": pl.Series(list("bce"), dtype=labels)})
    requested_rows = []

    def repredict(step_name, rows, inputs):
        requested_rows.append(rows.tolist())
        return inputs["now"].replace(next_values).cast(labels)

    decisions = Repeat("again", "first", {"y": "now"}).run_rounds(table, repredict, 4)
    assert [column.to_list() for column in decisions] == [list("bce"), *[list("cce")] * 3]
    assert requested_rows == [[0, 2], [0]]
