"""Loads the fastest build of the C++ core that this processor can run."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from .._cpu import instruction_sets

__all__ = ["available", "core", "instruction_set"]

available = [name for name in instruction_sets() if find_spec(f"depstat._core_{name}")]
instruction_set = os.environ.get("DEPSTAT_ISA", "").lower() or next(iter(available), "baseline")
if instruction_set not in available:
    raise ImportError(
        f"depstat cannot run its {instruction_set!r} build here; "
        f"DEPSTAT_ISA may be unset or one of {available}"
    )

if TYPE_CHECKING:
    from .. import _core as core
else:
    core = import_module(f"depstat._core_{instruction_set}")
