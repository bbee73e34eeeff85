"""Large arrays are written in pieces, and read once, in NumPy's own format."""

import io

import numpy as np
import pytest

from simstat import SIM, SIMResults
from simstat.io import storage

TABLE = np.random.default_rng(0).normal(size=(30_001, 3))
ARRAYS = {
    "rows": TABLE,
    "columns": np.asfortranarray(TABLE),
    "strided": TABLE[::2, 1:].repeat(2, axis=0)[:, ::-1],
    "times": np.arange(50_000).astype("M8[s]"),
    "text": TABLE.astype("U5"),
    "swapped": TABLE.astype(">f8"),
    "empty": TABLE[:0],
    "scalar": np.array(1.5),
}


def test_the_bytes_are_those_that_numpy_writes():
    ours, theirs = io.BytesIO(), io.BytesIO()
    storage._write(ours, ARRAYS)
    np.savez(theirs, **ARRAYS)
    assert ours.getvalue() == theirs.getvalue()
    for name, array in storage._read(ours).items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)


@pytest.mark.parametrize(
    "shape", [b"(20001, 2), }       ", b"(40001, 2), }       ", b"(30001, 2000000000)}"]
)
def test_a_damaged_shape_is_noticed(shape):
    stream = io.BytesIO()
    SIM(TABLE[:, 0] + TABLE[:, 1], TABLE[:, 1:]).fit().save(stream)
    damaged = stream.getvalue().replace(b"(30001, 2), }       ", shape)
    with pytest.raises(ValueError, match="truncated or damaged"):
        SIMResults.load(io.BytesIO(damaged))
