"""The options that many functions share, and their checks."""

import math
from collections.abc import Collection
from contextvars import ContextVar
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .resources import default_threads

Array: TypeAlias = NDArray[Any]
Doubles: TypeAlias = NDArray[np.float64]
NanPolicy: TypeAlias = Literal["raise", "omit"]
Algorithm: TypeAlias = Literal["auto", "sorted", "pairs"]

#: An array, a nested list, or a pandas or polars object.
Data: TypeAlias = Any

#: A seed or a generator: anything that `numpy.random.default_rng` takes.
Rng: TypeAlias = Any

in_command = ContextVar("in_command", default=False)


def option_name(keyword: str, flag: str = "") -> str:
    """For a message: as the caller writes it, in Python or on the command line."""
    return (flag or "--" + keyword.replace("_", "-")) if in_command.get() else keyword


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def check_algorithm(algorithm: object) -> str:
    return check_choice("algorithm", algorithm, ("auto", "sorted", "pairs"))


def omits_nan(nan_policy: object) -> bool:
    return check_choice("nan_policy", nan_policy, ("raise", "omit")) == "omit"


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return min(int(value), 2**62)


def check_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def thread_count(n_threads: object) -> int:
    """The core's form of `n_threads`, in which 0 means OpenMP's current setting."""
    if n_threads is None:
        return default_threads()
    return min(check_count("n_threads", n_threads), 2**16)


def generator_of(rng: Rng) -> "np.random.Generator":
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng must be a seed or a NumPy generator: {error}") from None


def one_each(name: str, value: object, count: int) -> list[Any]:
    """Spread an option over `count` variables, unless it already has a value for each."""
    if not isinstance(value, tuple | list):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} entries for {count} variables")
    return list(value)


def check_unbiased(unbiased: object, weights: Data) -> bool:
    if check_flag("unbiased", unbiased) and weights is not None:
        raise ValueError("weights apply only to the V form; pass unbiased=False")
    return bool(unbiased)
