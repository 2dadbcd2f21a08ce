"""Loading the report's Jinja templates, which escape every value."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from stacking.core.formatting import (
    format_heading,
    format_interval_scores,
    format_value,
    round_score_columns,
)


@cache
def load_template(name: str) -> Template:
    """Return the template in the file `name` of this package."""
    environment = Environment(
        loader=PackageLoader("stacking.report", "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {
        "format_value": format_value,
        "format_interval_scores": format_interval_scores,
        "format_heading": format_heading,
        "round_score_columns": round_score_columns,
    }
    return environment.get_template(name)
