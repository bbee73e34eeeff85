"""Checks on scalar options, with errors that name the argument."""

from collections.abc import Collection
from numbers import Integral, Real


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not any(isinstance(value, str | Real) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def check_count(name: str, value: object, minimum: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number, at least {minimum}; got {value!r}")


def check_probability(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be a number between 0 and 1; got {value!r}")


def check_flag(name: str, value: object) -> None:
    # NumPy's booleans are no kind of number, but equal these. An array equals nothing here.
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise ValueError(f"{name} must be True or False; got {value!r}")
