import json
from collections import defaultdict, namedtuple
from datetime import date

import numpy as np
import pytest

from stacking.serialization.codec import ValueDecoder, ValueEncoder

Point = namedtuple("Point", "x y")


def encode_and_decode(value):
    files = {}

    def write_file(content, suffix):
        files[f"{len(files)}.{suffix}"] = content
        return f"{len(files) - 1}.{suffix}"

    encoder = ValueEncoder(write_file)
    node = json.loads(json.dumps(encoder.encode(value)))
    return ValueDecoder(files.get, encoder.foreign_objects).decode(node), encoder.foreign_objects


@pytest.mark.parametrize(
    "value",
    [
        [1, (2.5, "a", None), {3: [True]}],
        {"class": "Stage", "fields": {}},
        (np.float32(0.1), np.int64(3), np.bool_(True), np.str_("a"), float("inf")),
        np.arange(6, dtype=np.int16).reshape(2, 3),
    ],
    ids=repr,
)
def test_codec_preserves_types_without_a_pickle(value):
    decoded, foreign_objects = encode_and_decode(value)
    assert repr(decoded) == repr(value)
    assert foreign_objects == []


@pytest.mark.parametrize(
    "value", [Point(1, 2), defaultdict(list), {1}, date(2024, 1, 1), np.array([None])], ids=repr
)
def test_codec_treats_other_types_as_foreign(value):
    decoded, foreign_objects = encode_and_decode([value])
    assert decoded[0] is value
    assert len(foreign_objects) == 1
