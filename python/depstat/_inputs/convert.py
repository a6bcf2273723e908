"""From whatever the user passes to a `Sample`. Numeric arrays are not copied."""

import datetime
import os
import sys
from collections.abc import Sequence
from numbers import Integral, Number
from typing import Any

import numpy as np

from .._runtime.options import Array, Data
from .annotated_data import is_annotated
from .frames import check_no_ids, is_missing, names_of
from .frames import frame_library as frame_library
from .ordered_categories import order_of
from .sample import Sample, common_type, fits_float64, sample_of, with_missing
from .text_columns import check_text_columns

MAX_ROWS = 2**31 - 1


def as_sample(data: Data, name: str, *, mixed: bool = False, advice: str = "") -> Sample:
    """With `mixed`, columns of labels may stand beside numbers. Else `advice` ends the error."""
    sample = _without_ids(data, name, by_column=mixed)
    if sample.label_columns is not None and not mixed:
        kinds = int(sample.label_columns.argmax()), int(sample.label_columns.argmin())
        names = sample.column_names
        labels, numbers = (
            f"{name}[:, {k}]" if names is None else f"{name}[{names[k]!r}]" for k in kinds
        )
        raise ValueError(
            f"{name} mixes labels ({labels}) with numbers ({numbers}); "
            + (advice or "select the columns of one kind, or encode the labels as numbers")
        )
    return sample


def as_variable(data: Data, name: str) -> Sample:
    """For a metric or kernel, to which a row of labels and numbers can be one point."""
    sample = _without_ids(data, name, by_column=False)
    if sample.is_mixed:
        check_text_columns(sample, "give it a categorical dtype")
    return sample


def _without_ids(data: Data, name: str, *, by_column: bool) -> Sample:
    if isinstance(data, Sample):
        return data
    if (sample := _convert(data, name)).width > 1 and sample.column_names:
        # Where columns count one by one, labels that all differ get a reason instead of a score.
        levels = sample.column_levels if by_column else ()
        check_no_ids(data, name, list(sample.column_names), [k for k, x in enumerate(levels) if x])
    return sample


def as_strata(data: Data, name: str = "strata") -> Sample:
    """Every column is a label, so numbers may stand beside text."""
    sample = data if isinstance(data, Sample) else _convert(data, name)
    if sample.label_columns is None:
        return sample
    codes, levels = sample.values.copy(), []
    for column, labels in zip(codes.T, sample.mixed_levels, strict=True):
        if labels is None:
            present = column == column
            distinct, column[present] = np.unique(column[present], return_inverse=True)
            labels = distinct.tolist()
        levels.append(labels)
    return Sample(
        name,
        codes.astype(float),
        levels=levels,
        column_names=sample.column_names,
        index=sample.index,
    )


def _convert(data: Data, name: str) -> Sample:
    library = None if type(data) is np.ndarray else frame_library(data)
    if library is None:
        return _from_array_like(data, name)
    if frame_library(data, tables_only=True):
        sample = _from_frame(data, name, library)
    else:
        sample = _from_series(data, name, library)
    if library == "pandas":
        sample.index = getattr(data, "index", None)
    return sample


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def _as_matrix(frame: Data, library: str) -> Array | None:
    """In one piece, if its columns are numbers of one type and that rounds none."""
    if library == "pyarrow" or len(dtypes := set(frame.dtypes)) > 1:
        return None
    if library == "pandas":
        plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes)
        return frame.to_numpy() if plain else None
    if not all(dtype.is_numeric() and "128" not in str(dtype) for dtype in dtypes):
        return None
    values: Array = frame.to_numpy()
    return None if values.dtype.kind == "f" and not all(d.is_float() for d in dtypes) else values


def _from_frame(frame: Data, name: str, library: str) -> Sample:
    names, values = names_of(frame), _as_matrix(frame, library)
    if values is not None:
        sample = _from_array(values, name)
    else:
        each = (s for _, s in frame.items()) if library == "pandas" else (frame[n] for n in names)
        columns = zip(each, names, strict=True)
        sample = _side_by_side(
            [_from_series(s, f"{name}[{n!r}]", library) for s, n in columns], name
        )
    sample.column_names = names
    return sample


def _from_arrow(column: Data, name: str) -> Sample:
    types = sys.modules["pyarrow"].types
    column = column.combine_chunks() if hasattr(column, "chunks") else column
    if types.is_dictionary(column.type):
        _check_shape(np.empty(len(column)), name)
        labels = column.to_pylist()
        sample = _from_labels(labels, dict.fromkeys(labels), name, is_text=False)
        if column.type.ordered:
            _set_order(sample, column.dictionary.to_pylist())
        return sample
    if types.is_integer(column.type) and column.null_count:
        return _from_objects(column.to_pylist(), name)
    return _from_array(column.to_numpy(zero_copy_only=False), name)


def _from_series(series: Data, name: str, library: str) -> Sample:
    if library == "pyarrow":
        return _from_arrow(series, name)
    if library == "polars":
        if series.dtype.is_integer() and (series.null_count() or "128" in str(series.dtype)):
            return _from_objects(series.to_list(), name)
        sample = _from_array(series.to_numpy(), name)
        if series.dtype in (sys.modules["polars"].Categorical, sys.modules["polars"].Enum):
            sample.texts = {}
        if series.dtype == sys.modules["polars"].Enum:
            _set_order(sample, series.dtype.categories.to_list())
        return sample
    pandas = sys.modules["pandas"]
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return _from_array(series.to_numpy(), name)
    if isinstance(dtype, pandas.CategoricalDtype | pandas.StringDtype):
        codes, labels = pandas.factorize(series, sort=True)
        is_text = isinstance(dtype, pandas.StringDtype)
        sample = _from_codes(_check_shape(codes, name), list(labels), name, is_text)
        if not is_text and dtype.ordered:
            _set_order(sample, list(dtype.categories))
        return sample
    if isinstance(dtype, pandas.ArrowDtype):
        return _from_arrow(sys.modules["pyarrow"].array(series), name)
    if isinstance(dtype, pandas.PeriodDtype):
        return _from_series(pandas.PeriodIndex(series).to_timestamp(), name, library)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return _from_array(series.to_numpy(f"datetime64[{dtype.unit}]"), name)
    if dtype.kind in "iub" and pandas.isna(series).any():
        return _from_objects(series.tolist(), name)
    return _from_array(np.asarray(series), name)


def _set_order(sample: Sample, categories: list[Any]) -> None:
    if sample.levels and sample.levels[0] and (order := order_of(categories, sample.levels[0])):
        sample.orders = {0: order}


def _holds(items: Sequence[Any], kind: type) -> bool:
    return any(issubclass(each, kind) for each in set(map(type, items)))


def _from_array_like(data: Data, name: str) -> Sample:
    if hasattr(data, "tocsr"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray()")
    if is_annotated(data):
        raise TypeError(
            f"{name} is an AnnData object; pass its .X, or an embedding from its .obsm, as an array"
        )
    masked = sys.modules.get("numpy.ma")
    try:
        if masked and isinstance(data, list | tuple) and _holds(data, masked.MaskedArray):
            data = masked.stack(data)
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} is not a table: its rows differ in length") from error
    if isinstance(data, list | tuple) and array.size:
        # NumPy has just turned any numbers among words into words, and rounded large integers.
        large = array.dtype == np.float64 and np.fmax.reduce(np.abs(array), None) >= 2**53
        if large or array.dtype.kind in "US":
            array = np.asarray(data, dtype=object)
    if array.ndim == 0:
        raise TypeError(
            f"{name} must be an array, a list or a data frame, not {type(data).__name__}"
        )
    sample = _from_array(array, name)
    if hasattr(data, "filled"):
        missing = np.ma.getmaskarray(data).reshape(sample.values.shape)
        return sample.with_values(with_missing(sample.values, missing))
    return sample


def _check_shape(array: Array, name: str) -> Array:
    if array.ndim > 2:
        raise ValueError(
            f"{name} has shape {array.shape}, but needs one row for each observation "
            "and at most two dimensions"
        )
    if array.size == 0:
        raise ValueError(f"{name} is empty: it has shape {array.shape}")
    if len(array) > MAX_ROWS:
        raise ValueError(f"{name} has {len(array):,} rows, and the limit is {MAX_ROWS:,}")
    return array


def _from_array(array: Array, name: str) -> Sample:
    dtype = _check_shape(array, name).dtype
    if dtype.kind in "fiu":
        if dtype.char == "e":
            array = array.astype(np.float32)
        elif dtype.char == "g" and fits_float64(array):
            # The core shifts wider numbers before it rounds them, which would move allele counts.
            array = array.astype(np.float64)
        elif not dtype.isnative or not array.flags.aligned:
            array = array.astype(dtype.newbyteorder("="))
        return Sample(name, array)
    if dtype.kind == "b":
        return Sample(name, array.view(np.uint8), categorical=True)
    if dtype.kind in "mM":
        if dtype.kind == "M" and np.datetime_data(dtype)[0] in ("Y", "M"):
            return _from_array(array.astype("M8[D]"), name)
        ticks = with_missing(array.astype(np.int64), np.isnat(array))
        return Sample(name, ticks, time_units=[dtype.newbyteorder("=")] * ticks[:1].size)
    if dtype.kind not in "OUST":
        raise TypeError(f"{name} has dtype {dtype}, but needs real numbers, times or labels")
    if array.ndim == 1:
        return _from_objects(array.tolist(), name)
    columns = [
        _from_objects(column, f"{name}[:, {k}]") for k, column in enumerate(array.T.tolist())
    ]
    return _side_by_side(columns, name)


def _from_objects(items: list[Any], name: str) -> Sample:
    """One column of Python objects: all numbers, all times, or all labels."""
    try:
        distinct = dict.fromkeys(items)
    except TypeError as error:
        raise TypeError(f"{name} holds nested data ({error}); pass a 2-D array") from error
    present = [value for value in distinct if not is_missing(value)]
    kinds = set(map(type, present))

    def all_are(*types: type) -> bool:
        return all(issubclass(kind, types) for kind in kinds)

    if any(issubclass(kind, complex) for kind in kinds):
        raise TypeError(f"{name} holds complex numbers")
    if kinds and all_are(datetime.time):
        day = datetime.date(2000, 1, 1)
        return _from_objects(
            [None if is_missing(t) else datetime.datetime.combine(day, t) for t in items], name
        )
    if kinds and all_are(datetime.date, np.datetime64, datetime.timedelta, np.timedelta64):
        unit = "M8[us]" if all_are(datetime.date, np.datetime64) else "m8[us]"
        times = [None if is_missing(item) else _without_zone(item) for item in items]
        return _from_array(np.array(times, dtype=unit), name)
    if all_are(Number, np.bool_):
        dtype = (
            np.longdouble
            if any(isinstance(v, Integral) and abs(int(v)) > 2**53 for v in present)
            else np.float64
        )
        if len(present) < len(distinct):
            items = [np.nan if is_missing(item) else item for item in items]
        return Sample(name, np.array(items, dtype), categorical=all_are(bool, np.bool_))
    if any(issubclass(kind, Number) for kind in kinds):
        row = next(
            i for i, v in enumerate(items) if not isinstance(v, Number) and not is_missing(v)
        )
        raise ValueError(f"{name} mixes numbers with {items[row]!r} at row {row}")
    return _from_labels(items, distinct, name, is_text=all_are(str))


def _from_labels(items: list[Any], distinct: dict[Any, Any], name: str, *, is_text: bool) -> Sample:
    # Sorted labels get the same codes whatever the order of the rows.
    present = sorted((label for label in distinct if not is_missing(label)), key=str)
    code_of = dict.fromkeys(distinct, -1) | {label: code for code, label in enumerate(present)}
    codes = np.fromiter(map(code_of.__getitem__, items), np.int32, len(items))
    return _from_codes(codes, present, name, is_text)


def _from_codes(codes: Array, labels: list[Any], name: str, is_text: bool) -> Sample:
    texts = {0: labels} if is_text and labels else {}
    return Sample(name, with_missing(codes, codes < 0), levels=[labels], texts=texts)


def _without_zone(time: Any) -> Any:
    if getattr(time, "tzinfo", None) is None:
        return time
    return time.astimezone(datetime.timezone.utc).replace(tzinfo=None)


def _side_by_side(columns: Sequence[Sample], name: str) -> Sample:
    labelled = [column for column in columns if column.levels is not None]
    numeric = [column for column in columns if not column.categorical]
    arrays = [column.values for column in columns]
    values = np.concatenate([array.T for array in arrays], dtype=common_type(arrays)).T
    if labelled and numeric:
        sample = sample_of(name, values, [column.column_levels[0] for column in columns])
        sample.boolean_columns = [
            k for k, column in enumerate(columns) if column.categorical and column.levels is None
        ]
    else:
        levels = [c.levels[0] if c.levels else [False, True] for c in columns] if labelled else None
        sample = Sample(name, values, categorical=not numeric, levels=levels)
    if any(column.time_units for column in columns):
        sample.time_units = [(column.time_units or [None])[0] for column in columns]
    sample.texts = {k: column.texts[0] for k, column in enumerate(columns) if column.texts}
    sample.orders = {k: column.orders[0] for k, column in enumerate(columns) if column.orders}
    return sample
