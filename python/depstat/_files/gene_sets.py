"""Gene sets in the GMT format."""

from pathlib import Path

from .delimited import open_text, read_bytes


def read_gene_sets(path: Path) -> dict[str, list[str]]:
    """Each line holds a name, a description and the members, with tabs between."""
    sets: dict[str, list[str]] = {}
    with open_text(path, read_bytes(path)) as text:
        for number, line in enumerate(text, 1):
            if not line.strip() or line.startswith("#"):
                continue
            name, *rest = (cell.strip().strip('"') for cell in line.split("\t"))
            if not rest:
                raise ValueError(
                    f"{path}, line {number}: a GMT line has a name, a description and the members, "
                    "with tabs between"
                )
            if name in sets:
                raise ValueError(f"{path}, line {number}: a second set is named {name!r}")
            sets[name] = [member for member in rest[1:] if member]
    return sets
