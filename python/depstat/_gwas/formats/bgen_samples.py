"""The samples of a BGEN file, from an Oxford sample file or from its own IDs."""

from pathlib import Path

from ..._runtime.options import option_name
from .fields import Fields
from .source import Samples


def _read_sample_file(path: Path) -> Samples:
    file = Fields(path, ())
    with file.lines() as lines:
        names, types, rows = next(lines, "").upper().split(), next(lines, "").split(), list(lines)
    if types[:1] != ["0"]:
        raise ValueError(
            f"{path} is no Oxford sample file, which has a line of names and then one of types "
            "that starts with 0, with spaces or tabs between them"
        )
    places = {"FID": 0, "IID": 1} if names[1:2] == ["ID_2"] else {"IID": 0}
    places |= {"SEX": names.index("SEX")} if "SEX" in names else {}
    return Samples(
        str(path), len(rows), *map(file.columns(rows, places).get, ("IID", "FID", "SEX"))
    )


def bgen_samples(bgen: Path, count: int, own: list[str] | None, listed: Path | None) -> Samples:
    if listed is None:
        if own is None:
            raise ValueError(
                f"{bgen} holds no sample IDs, and {bgen.with_suffix('.sample')} does not exist; "
                f"name its sample file with {option_name('sample')}"
            )
        return Samples(str(bgen), count, own)
    samples = _read_sample_file(listed)
    if samples.count != count:
        raise ValueError(
            f"{bgen} has {count:,} samples, but {listed} has {samples.count:,}; the two files do "
            "not belong together"
        )
    if own and samples.ids:
        # plink2 joins FID and IID. Other IDs prove nothing: a biobank gives each project its own.
        joined = [
            f"{fid}_{iid}" for fid, iid in zip(samples.families or (), samples.ids, strict=False)
        ]
        if own not in (samples.ids, joined) and set(own) in ({*samples.ids}, {*joined}):
            raise ValueError(f"{listed} lists the samples of {bgen} in another order")
    return samples
