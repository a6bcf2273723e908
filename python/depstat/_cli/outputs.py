"""The files that a run writes. Their names are checked before the work starts."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from .._files.atomic import atomic_file, naming_errors
from .._files.output_formats import Format
from .._runtime.extras import require
from .console import note, write_out

PICTURES = (".png", ".pdf", ".svg")


@dataclass
class Outputs:
    """What a run leaves here is saved when it ends."""

    #: The table.
    columns: Mapping[str, Any] = field(default_factory=dict)
    #: The result whose `plot` method draws the picture.
    plotted: Any = None


def table_path(args: Namespace) -> Path | None:
    """None for standard output too."""
    return None if str(args.output) == "-" else args.output


def plot_path(args: Namespace) -> Path | None:
    """Where to draw, if anywhere. It also readies matplotlib, whose absence is told now."""
    table = table_path(args)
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
    # This backend needs no display.
    require("matplotlib", "plot").use("agg")
    return path


def draw(args: Namespace, plotted: Any, picture: Path, file: BinaryIO) -> None:
    kind = [args.plot_kind] if getattr(args, "plot_kind", None) else []
    figure = plotted.plot(*kind).figure
    with naming_errors(picture):
        figure.savefig(file, format=picture.suffix[1:].lower(), dpi=150)
    require("matplotlib.pyplot", "plot").close(figure)


@contextmanager
def open_outputs(args: Namespace, *inputs: Path | None) -> Iterator[Outputs]:
    """The table is saved before the plot is drawn, so a fault in drawing does not lose it."""
    table, picture, outputs = table_path(args), plot_path(args), Outputs()
    guards: dict[str, Any] = {"force": args.force, "inputs": [path for path in inputs if path]}
    with atomic_file(picture, **guards) if picture else nullcontext() as canvas:
        kind = Format.of(args.output) if args.output else None
        with atomic_file(table, **guards) if table else nullcontext() as file:
            yield outputs
            if kind and file:
                with naming_errors(args.output):
                    kind.write(outputs.columns, file)
            elif kind:
                write_out(kind.pieces(outputs.columns))
        if table:
            note(args, f"Wrote {table}")
        if picture and canvas:
            draw(args, outputs.plotted, picture, canvas)
    if picture:
        note(args, f"Wrote {picture}")
