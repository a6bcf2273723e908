"""The files that a run writes. Their names are checked before the work starts."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._extras import require
from .console import note

if TYPE_CHECKING:
    from .._files.output import Write

PICTURES = (".png", ".pdf", ".svg")


@dataclass
class Outputs:
    #: Takes rows of the table, once or in batches.
    write: "Write"
    #: The result whose `plot` method draws the picture.
    plotted: Any = None


def plot_path(args: Namespace, table: Path | None) -> Path | None:
    path: Path | bool | None = args.plot
    if not isinstance(path, Path):
        if not path and not getattr(args, "plot_kind", None):
            return None
        if table is None:
            raise ValueError("--plot needs a file name, unless --output names a file")
        path = (table.with_suffix("") if table.suffix.lower() == ".gz" else table).with_suffix(
            ".png"
        )
    if path.suffix.lower() not in PICTURES:
        raise ValueError(f"cannot draw to {path}: name it {', '.join(PICTURES)}")
    if table is not None and table.resolve() == path.resolve():
        raise ValueError(f"--output and --plot both name {path}")
    return path


@contextmanager
def open_outputs(args: Namespace, *inputs: Path | None) -> Iterator[Outputs]:
    """The table is saved before the plot is drawn, so a fault in drawing does not lose it."""
    from .._files.output import atomic_file, table_writer, text_writer

    table = None if str(args.output) == "-" else args.output
    picture = plot_path(args, table)
    guards: dict[str, Any] = {"force": args.force, "inputs": [path for path in inputs if path]}
    with ExitStack() as drawing:
        if picture:
            # This backend needs no display.
            require("matplotlib", "plot").use("agg")
            file = drawing.enter_context(atomic_file(picture, **guards))
        with ExitStack() as writing:
            if table:
                outputs = Outputs(writing.enter_context(table_writer(table, **guards)))
            else:
                outputs = Outputs(text_writer(sys.stdout.buffer) if args.output else lambda _: None)
            yield outputs
        if table:
            note(args, f"Wrote {table}")
        if picture:
            kind = [args.plot_kind] if getattr(args, "plot_kind", None) else []
            figure = outputs.plotted.plot(*kind).figure
            figure.savefig(file, format=picture.suffix[1:].lower(), dpi=150)
            require("matplotlib.pyplot", "plot").close(figure)
    if picture:
        note(args, f"Wrote {picture}")
