"""Taking the matrix and the annotations out of an AnnData object."""

import sys
from collections.abc import Collection
from typing import Any

from .._runtime.options import Data
from .name_lookup import known_names


def is_annotated(data: Data) -> bool:
    # Whoever passes such an object has already imported its library.
    anndata = sys.modules.get("anndata")
    return anndata is not None and isinstance(data, anndata.AnnData)


def _check_key(key: object, part: str, known: Collection[Any]) -> None:
    if key not in known:
        names = [name for name in known if name is not None]
        raise ValueError(f"{part} has no {key!r}; {known_names(key, names)}")


def table_of(data: Data, layer: str | None, obsm: str | None) -> tuple[Data, list[Any] | None, Any]:
    """The matrix, and the names of its columns and rows if `data` is an AnnData object."""
    if not is_annotated(data):
        if layer is not None or obsm is not None:
            raise TypeError("layer and obsm apply only to an AnnData object")
        return data, None, None
    if layer is not None and obsm is not None:
        raise ValueError("pass layer or obsm, not both")
    if obsm is not None:
        _check_key(obsm, "obsm", data.obsm)
        matrix = data.obsm[obsm]
        numbered = [f"{obsm}[{k}]" for k in range(matrix.shape[-1])]
        return matrix, list(getattr(matrix, "columns", numbered)), data.obs_names
    if layer is not None:
        _check_key(layer, "layers", data.layers)
    matrix = data.X if layer is None else data.layers[layer]
    if matrix is None:
        raise ValueError("the AnnData object has no X; name a layer or an obsm key")
    # A file-backed sparse matrix stays sparse in memory.
    matrix = matrix.to_memory() if hasattr(matrix, "to_memory") else matrix
    return matrix, list(data.var_names), data.obs_names


def annotation(data: Data, value: Data) -> Data:
    """The columns of `data.obs` that `value` names, or else `value` itself."""
    if not is_annotated(data):
        return value
    several = isinstance(value, list) and 0 < len(value) != data.n_obs
    if not isinstance(value, str) and not (several and isinstance(value[0], str)):
        return value
    for key in value if several else [value]:
        _check_key(key, "obs", data.obs.columns)
    return data.obs[value]
