"""Using polars after `fork`, which copies its pool of threads without the threads."""

import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")

_CHILD = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
function, arguments = pickle.load(sys.stdin.buffer)
try:
    outcome = function(*arguments)
except Exception as error:
    outcome = error
pickle.dump(outcome, sys.stdout.buffer)
"""


def _note_polars() -> None:
    global _inherited
    _inherited = "polars" in sys.modules


# A worker may import depstat only after the fork.
_processes = sys.modules.get("multiprocessing")
_inherited = bool(_processes and _processes.parent_process() and "polars" in sys.modules)
os.register_at_fork(after_in_child=_note_polars)


def with_polars(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call it here, or in a new interpreter where polars would wait for ever."""
    if not _inherited:
        return function(*arguments)
    import pickle
    import subprocess

    request = pickle.dumps(sys.path) + pickle.dumps((function, arguments))
    command = [sys.executable, "-c", _CHILD]
    run = subprocess.run(command, input=request, stdout=subprocess.PIPE, check=True)
    outcome: Result = pickle.loads(run.stdout)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
