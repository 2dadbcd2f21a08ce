import polars as pl
import pytest

from stacking.tables.free_text import is_free_text

WORDS = ["river", "green", "table", "under", "quiet", "stone", "light", "paper", "north", "seven"]


def draw_words(rng, count, separator=" "):
    return separator.join(rng.choice(WORDS, count))


def draw_characters(rng, first_code_point, count):
    return "".join(map(chr, first_code_point + rng.integers(25, size=count)))


FREE_TEXT = {
    "sentence": lambda rng: draw_words(rng, 15),
    "phrase": lambda rng: draw_words(rng, 4),
    "headline": lambda rng: draw_words(rng, 7).title(),
    "mostly empty": lambda rng: draw_words(rng, 9) if rng.random() < 0.2 else " ",
    "chinese": lambda rng: draw_characters(rng, 0x4E00, 20),
    "arabic": lambda rng: " ".join(draw_characters(rng, 0x0621, 4) for _ in range(8)),
}
OTHER_STRINGS = {
    "id": lambda rng: rng.bytes(16).hex("-", 4),
    "url": lambda rng: "https://example.org/" + draw_words(rng, 8, "/"),
    "name": lambda rng: draw_words(rng, 4).title(),
    "postal address": lambda rng: f"{rng.integers(999)} {draw_words(rng, 7).title()}",
    "long label": lambda rng: f"{draw_words(rng, 2)} {' '.join(WORDS * 2)}",
    "missing": lambda rng: None,
}


@pytest.mark.parametrize("kind", [*FREE_TEXT, *OTHER_STRINGS])
def test_is_free_text_tells_text_from_other_strings(kind, rng):
    draw_value = (FREE_TEXT | OTHER_STRINGS)[kind]
    column = pl.Series("x", [draw_value(rng) for _ in range(300)], pl.String)
    assert is_free_text(column) == (kind in FREE_TEXT)
