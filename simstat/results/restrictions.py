"""Reading linear restrictions, given as text or as arrays."""

import re
from typing import Any

import numpy as np
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints

from simstat._types import Floats
from simstat.results.summary import listed


def read_restrictions(spec: Any, names: tuple[str, ...]) -> tuple[Floats, Floats]:
    """The matrix R and the values q of the restrictions ``R @ params = q``."""
    if isinstance(spec, list | tuple) and spec and all(isinstance(part, str) for part in spec):
        spec = ", ".join(spec)
    # Columns' names hold brackets and operators, so they are swapped for plain ones.
    plain = {name: f"_{j}_" for j, name in enumerate(names)}
    if isinstance(spec, str):
        longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        spec = re.sub(rf"`?(?<![\w.])({longest_first})(?!\w)`?", lambda m: plain[m[1]], spec)
        spec = re.sub(r"=\s*-", "= 0 -", spec)
    elif not isinstance(spec, tuple):
        spec = np.atleast_2d(np.asarray(spec, dtype=np.float64))
    try:
        parsed = LinearConstraints.from_spec(spec, variable_names=list(plain.values()))
    except (FormulaicError, KeyError, ValueError, RuntimeError) as error:
        raise ValueError(
            f"r_matrix is not a linear restriction on the columns {listed(list(names))}"
        ) from error
    return parsed.constraint_matrix.astype(float), parsed.constraint_values.astype(float)
