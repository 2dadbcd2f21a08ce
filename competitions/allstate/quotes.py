"""Converting raw quotes to rows: one per training truncation, and one per test customer."""

from pathlib import Path

import polars as pl

from competitions.allstate.features import CUSTOMER, OPTIONS, add_history_features
from stacking import InputTables, StackingError, parse_columns, read_raw_table, storable_function

# The organisers kept two quotes, then truncated a history with this probability per further quote.
TRUNCATION_PROBABILITY = 0.3
# The target column of each option.
TARGETS = {option: f"bought_{option}" for option in OPTIONS}

_TEXT_COLUMNS = (CUSTOMER, "time", "state", "car_value")
_NUMERIC_COLUMNS = (
    "shopping_pt",
    "record_type",
    "day",
    "group_size",
    "homeowner",
    "car_age",
    "risk_factor",
    "age_oldest",
    "age_youngest",
    "married_couple",
    "C_previous",
    "duration_previous",
    "cost",
    *OPTIONS,
    "location",
)
_IS_QUOTE = pl.col("record_type") == 0
_IS_PURCHASE = pl.col("record_type") == 1


def read_tables(data_directory: Path) -> InputTables:
    """Read Kaggle's files. The stack's `reshape` converts the test quotes."""
    return InputTables(
        train=build_training_rows(read_raw_table(data_directory / "train.csv")),
        test=read_raw_table(data_directory / "test_v2.csv"),
        sample=read_raw_table(data_directory / "sampleSubmission.csv"),
        test_name="test_v2.csv",
    )


def build_training_rows(raw_records: pl.DataFrame) -> pl.DataFrame:
    """Build one row per possible truncation of each history, weighted by its probability."""
    records = _parse_records(raw_records, "train.csv")
    # A purchase record's other fields were filled in afterwards, so only its options are used.
    purchases = (
        records.filter(_IS_PURCHASE)
        .select(CUSTOMER, *OPTIONS)
        .rename(TARGETS)
        .unique(CUSTOMER, keep="last")
    )
    quote_count = pl.col("quotes")
    history_length = pl.len().over(CUSTOMER)
    reach_probability = (1 - TRUNCATION_PROBABILITY) ** (quote_count - 2).clip(0)
    stop_probability = (
        pl.when(quote_count == history_length).then(1).otherwise(TRUNCATION_PROBABILITY)
    )
    return (
        add_history_features(records.filter(_IS_QUOTE))
        .with_columns(weight=stop_probability * reach_probability)
        .filter((quote_count >= 2) | (history_length == 1))
        .join(purchases, on=CUSTOMER)
        .sort(CUSTOMER, "quotes")
    )


@storable_function
def select_allstate_last_quotes(raw_records: pl.DataFrame) -> pl.DataFrame:
    """Select each customer's last quote with its history features, in order of first appearance."""
    quotes = _parse_records(raw_records, "The file of quotes").filter(_IS_QUOTE)
    last_quotes = add_history_features(quotes).filter(pl.col("quotes") == pl.len().over(CUSTOMER))
    customers = quotes.select(CUSTOMER).unique(maintain_order=True)
    return customers.join(last_quotes, on=CUSTOMER, maintain_order="left")


def _parse_records(raw_records: pl.DataFrame, source_name: str) -> pl.DataFrame:
    """Convert the columns to their types, and reject duplicate or incomplete records."""
    records = parse_columns(
        raw_records, numbers=_NUMERIC_COLUMNS, text=_TEXT_COLUMNS, source_name=source_name
    ).select(*_TEXT_COLUMNS, *_NUMERIC_COLUMNS)
    is_duplicate = pl.struct(CUSTOMER, "shopping_pt").is_duplicated()
    is_incomplete = pl.any_horizontal(pl.col(CUSTOMER, "shopping_pt", *OPTIONS).is_null())
    invalid_records = records.filter(is_duplicate | is_incomplete)
    if len(invalid_records):
        raise StackingError(
            f"{source_name} has {len(invalid_records):,} invalid row(s), the first with {CUSTOMER} "
            f"{invalid_records[CUSTOMER][0]!r}. Remove duplicates of {CUSTOMER} and shopping_pt, "
            "and fill in missing values of those columns and of the options A to G."
        )
    return records.with_columns(pl.col(*OPTIONS, "shopping_pt").cast(pl.Int64))
