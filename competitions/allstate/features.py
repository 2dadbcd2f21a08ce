"""Allstate's features. A history feature reads only the quotes up to the current one."""

from collections.abc import Sequence

import polars as pl

from stacking import History, Lookup, storable_result

CUSTOMER = "customer_ID"
# Each option's values, one digit per value.
OPTION_VALUES = {
    "A": "012",
    "B": "01",
    "C": "1234",
    "D": "123",
    "E": "01",
    "F": "0123",
    "G": "1234",
}
OPTIONS = tuple(OPTION_VALUES)

# The inputs of the stage that scores whole plans.
CONTEXT_FEATURES = (
    "quotes",
    "plan_repeats",
    "plan_changes",
    "just_changed",
    "day_changes",
    "details_changes",
    "cost",
    "cost_change",
    "cost_since_first",
    "cost_over_lowest",
    "minute_change",
    "minutes_since_first",
    "C_gap",
    "car_age",
    "state_plan_share",
)
# The columns that the published solution did not use.
UNPUBLISHED_FEATURES = (
    *(
        f"{option}_{suffix}"
        for option in OPTIONS
        for suffix in ("first", "before", "changes", "last_plan")
    ),
    "plan_changes",
    "day_changes",
    "details_changes",
    "plan_repeats",
    "minute_change",
    "cost_over_lowest",
    "cost_over_mean",
    "minutes_since_first",
    "location",
)
_SHARED_FEATURES = (
    *CONTEXT_FEATURES,
    *OPTIONS,
    "state",
    "minute",
    "day",
    "group_size",
    "homeowner",
    "car_value",
    "risk_factor",
    "age_oldest",
    "age_youngest",
    "age_gap",
    "married_couple",
    "C_previous",
    "duration_previous",
    "cost_over_mean",
    "option_changes",
    "plan_count",
    "at_location_count",
)
_CUSTOMER_DETAILS = (
    "location",
    "group_size",
    "homeowner",
    "car_age",
    "car_value",
    "risk_factor",
    "age_oldest",
    "age_youngest",
    "married_couple",
    "C_previous",
    "duration_previous",
)
_HISTORY = History(CUSTOMER, order="shopping_pt")
# A location has few customers, so its frequencies shrink to the state's, which count as this many.
_STATE_PRIOR_WEIGHT = 4


def add_history_features(quotes: pl.DataFrame) -> pl.DataFrame:
    """Sort `quotes` by customer and quote number, and add the features of each history."""
    time_parts = pl.col("time").str.extract_groups(r"(\d+):(\d+)").struct
    details = pl.col(_CUSTOMER_DETAILS).cast(pl.String).fill_null("")
    quotes = quotes.sort(CUSTOMER, "shopping_pt").with_columns(
        minute=time_parts[0].cast(pl.Int32) * 60 + time_parts[1].cast(pl.Int32),
        plan=pl.concat_str(OPTIONS),
        details=pl.concat_str(details, separator=" "),
    )
    cost = pl.col("cost")
    quotes = quotes.with_columns(
        *_build_option_history_features(),
        *(_HISTORY.changes(name) for name in ("plan", "day", "details")),
        _HISTORY.before_change("plan"),
        _HISTORY.first("plan"),
        _HISTORY.repeats("plan"),
        _HISTORY.mean("cost"),
        _HISTORY.change("cost"),
        _HISTORY.change("minute"),
        quotes=_HISTORY.sum(pl.col("shopping_pt").is_not_null()).cast(pl.Int64),
        cost_since_first=cost - _HISTORY.first("cost"),
        cost_over_lowest=cost - _HISTORY.min("cost"),
        minutes_since_first=pl.col("minute") - _HISTORY.first("minute"),
    )
    previous_plan_options = [
        pl.col("plan_before_change").str.slice(index, 1).alias(f"{option}_last_plan")
        for index, option in enumerate(OPTIONS)
    ]
    quotes = quotes.with_columns(
        *previous_plan_options,
        cost_over_mean=cost - pl.col("cost_mean"),
        cost_travelled=_HISTORY.sum(pl.col("cost_change").abs()),
        option_changes=pl.sum_horizontal(f"{option}_changes" for option in OPTIONS),
    )
    return quotes.drop("time", "details", "record_type", "plan", "plan_first", "plan_before_change")


def _build_option_history_features() -> list[pl.Expr]:
    features = []
    for option in OPTIONS:
        features += [_HISTORY.previous(option), _HISTORY.first(option), _HISTORY.changes(option)]
    for option in OPTIONS:
        features.append(_HISTORY.before_change(option).alias(f"{option}_before"))
    for option in "ABEF":  # the options for which 0 means no cover
        features.append(_HISTORY.max(pl.col(option) > 0).alias(f"{option}_ever"))
    return features


@storable_result()
def build_allstate_features() -> Sequence[pl.Expr | Lookup]:
    """Build the features that read the current options, and which `Repeat` would recompute."""
    indicators = {
        f"{option}{value}": pl.col(option) == int(value)
        for option, values in OPTION_VALUES.items()
        for value in values
    }
    option_changes = [pl.col(option) != pl.col(f"{option}_previous") for option in OPTIONS]
    return [
        pl.concat_str(OPTIONS).alias("plan"),
        pl.sum_horizontal(option_changes).alias("just_changed"),
        (pl.col("C") - pl.col("C_previous")).alias("C_gap"),
        (pl.col("age_oldest") - pl.col("age_youngest")).alias("age_gap"),
        Lookup("in_state", by=["state"], group=CUSTOMER, of=indicators),
        Lookup("at_location", by=["location"], group=CUSTOMER, of=indicators),
        Lookup("plan", by=["plan"], group=CUSTOMER),
        Lookup("state_plan", by=["state", "plan"], group=CUSTOMER),
        (pl.col("state_plan_count") / (pl.col("in_state_count") + 1)).alias("state_plan_share"),
        *(_build_smoothed_frequency(name) for name in indicators),
        *(
            _build_current_value_frequency(option, prefix)
            for option in OPTIONS
            for prefix in ("in_state", "near")
        ),
    ]


def _build_smoothed_frequency(indicator_name: str) -> pl.Expr:
    """Build an option value's frequency at the location, shrunk to its frequency in the state."""
    customer_count = pl.col("at_location_count")
    location_frequency = pl.col(f"at_location_{indicator_name}").fill_null(0)
    state_frequency = pl.col(f"in_state_{indicator_name}")
    weighted_sum = location_frequency * customer_count + _STATE_PRIOR_WEIGHT * state_frequency
    return (weighted_sum / (customer_count + _STATE_PRIOR_WEIGHT)).alias(f"near_{indicator_name}")


def _build_current_value_frequency(option: str, prefix: str) -> pl.Expr:
    """Select, among the frequency columns with `prefix`, that of the option's current value."""
    frequencies = [
        pl.when(pl.col(option) == int(value)).then(f"{prefix}_{option}{value}")
        for value in OPTION_VALUES[option]
    ]
    return pl.coalesce(frequencies).alias(f"{prefix}_own_{option}")


def get_option_feature_names(option: str) -> list[str]:
    """Return the inputs of an option's gate and chooser."""
    names = list(_SHARED_FEATURES)
    names += [f"{option}_{suffix}" for suffix in ("previous", "first", "before", "changes")]
    for prefix in ("in_state", "near"):
        names.append(f"{prefix}_own_{option}")
        names += [f"{prefix}_{option}{value}" for value in OPTION_VALUES[option]]
    return names


@storable_result()
def build_allstate_published_features() -> Sequence[pl.Expr | Lookup]:
    """Build the published solution's features of a single quote."""
    oldest_age = pl.col("age_oldest")
    youngest_age = pl.col("age_youngest")
    mean_age = (oldest_age + youngest_age) / 2
    hour = pl.col("minute") // 60
    is_married = pl.col("married_couple") == 1
    group_size = pl.col("group_size")
    car_value_letter = pl.col("car_value").str.head(1)
    car_value_rank = car_value_letter.replace_strict(list("abcdefghi"), range(9), default=None)

    # The means and standard deviations are constants, so that no feature depends on other rows.
    scaled_car_age = (pl.col("car_age") - 8) / 6
    scaled_car_value = (car_value_rank - 4.5) / 1.1
    scaled_driver_age = (mean_age - 44) / 17

    expressions = {
        "plan": pl.concat_str(OPTIONS),
        "weekend": pl.col("day") >= 5,
        "period": pl.sum_horizontal(hour >= start for start in (7, 11, 14, 19, 23)) % 5,
        "group_size": pl.when(is_married & (group_size == 1)).then(2).otherwise(group_size),
        "age_gap": oldest_age - youngest_age,
        "age_mean": mean_age,
        "senior": youngest_age >= 55,
        "teen_with_parents": (youngest_age <= 18) & (oldest_age - youngest_age >= 18),
        "teen_alone": (oldest_age <= 18) & (group_size == 1),
        "student": oldest_age.is_between(19, 25) & (group_size == 1),
        "young_marriage": (group_size == 2) & (oldest_age <= 25),
        "new_car": pl.col("car_age") <= 1,
        "old_car": pl.col("car_age") > 40,
        "same_C": pl.col("C") == pl.col("C_previous"),
        "worth_less_age": scaled_car_value - scaled_car_age,
        "worth_and_driver": scaled_car_value + scaled_driver_age,
        "driver_less_car": scaled_driver_age - scaled_car_age,
    }
    return [
        *(expression.alias(name) for name, expression in expressions.items()),
        Lookup("plan", by=["plan"], group=CUSTOMER),
        Lookup("location", by=["location"], group=CUSTOMER),
    ]
