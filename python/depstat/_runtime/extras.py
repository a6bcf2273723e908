"""Optional dependencies, imported on first use."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}, which depstat's {extra!r} extra installs: in depstat's "
            f'folder, run pip install ".[{extra}]"',
            name=error.name,
        ) from error
