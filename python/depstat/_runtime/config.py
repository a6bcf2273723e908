"""What was built, and what runs."""

from typing import Literal

from .native import available, core, instruction_set
from .resources import default_threads
from .version import __version__


def show_config(mode: Literal["stdout", "dicts"] = "stdout") -> dict[str, object] | None:
    """Print the instruction set in use, whether OpenMP is on, and how depstat was built.

    With ``mode="dicts"``, return the same as a dictionary.
    """
    config: dict[str, object] = {
        "version": __version__,
        "instruction_set": instruction_set,
        "available": ", ".join(available),
        "openmp": core.openmp,
        "threads": default_threads() or core.default_threads(),
        "compiler": core.compiler,
        "eigen": core.eigen,
    }
    if mode == "dicts":
        return config
    if mode != "stdout":
        raise ValueError(f"mode must be 'stdout' or 'dicts', not {mode!r}")
    config["openmp"] = "on" if core.openmp else "off"
    for key, value in config.items():
        print(f"{key.replace('_', ' ').replace('openmp', 'OpenMP'):16} {value}")
    return None
