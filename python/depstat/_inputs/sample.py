"""One argument's data, in a form that the core can read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._runtime.native import core
from .._runtime.options import Array
from .ordered_categories import Order


@dataclass(eq=False, repr=False, slots=True)
class Sample:
    """A table of numbers, with NaN for missing values.

    Categorical data is held as codes, and `levels` has each column's labels by code. Booleans are
    `categorical` with no `levels`, because they can also serve as numbers. Times are counts of
    their column's entry in `time_units`.
    """

    name: str
    values: Array
    categorical: bool = False
    levels: list[list[Any]] | None = None
    time_units: list[np.dtype[Any] | None] | None = None
    column_names: Sequence[Any] | None = None
    index: Any = None
    #: Marks the columns of codes, where they stand beside numbers.
    label_columns: Array | None = None
    #: Each such column's labels by code, and None for the numbers.
    mixed_levels: Sequence[list[Any] | None] = ()
    #: The positions of the booleans among those numbers.
    boolean_columns: Sequence[int] = ()
    #: Of the ordered categorical columns. Their codes are those of any other labels.
    orders: dict[int, Order] = field(default_factory=dict)
    #: Whether each column is a variable of its own.
    is_table: bool = False
    #: The labels of the columns that came as plain text, and not as a categorical type.
    texts: dict[int, list[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.values = self.values[:, None] if self.values.ndim == 1 else self.values
        self.categorical = self.categorical or self.levels is not None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def holds_labels(self) -> bool:
        return self.levels is not None or self.label_columns is not None

    @property
    def is_mixed(self) -> bool:
        """Whether it is one variable of labels and numbers."""
        return self.label_columns is not None and not self.is_table

    @property
    def column_levels(self) -> Sequence[list[Any] | None]:
        """Each column's labels by code, and None for numbers and booleans."""
        return self.levels or self.mixed_levels or [None] * self.width

    @property
    def is_label(self) -> Array:
        """Marks the categorical columns, ordered or not."""
        mask = self.label_columns
        return np.full(self.width, self.categorical) if mask is None else mask

    @property
    def is_ordered(self) -> Array:
        mask = np.zeros(self.width, bool)
        mask[list(self.orders)] = True
        return mask

    @property
    def is_unordered(self) -> Array:
        """Marks the columns of labels that have no ranks, and are no booleans."""
        return self.is_label & ~self.is_ordered & self.holds_labels

    @property
    def takes_numbers(self) -> bool:
        """Whether a geometry for numbers applies: to all its columns, or to some of a table's."""
        if self.is_mixed:
            return not self.is_unordered.any()
        return self.levels is None or len(self.orders) >= (1 if self.is_table else self.width)

    def with_ranks(self) -> Array:
        """The values, with ranks in place of the codes of ordered columns."""
        if not self.orders:
            return self.values
        values = self.values.copy("F")
        for k, order in self.orders.items():
            present = values[:, k] == values[:, k]
            values[present, k] = order.ranks[values[present, k].astype(np.intp)]
        return values

    def with_values(self, values: Array) -> "Sample":
        sample = Sample(self.name, values, self.categorical, self.levels, self.time_units)
        sample.column_names, sample.label_columns = self.column_names, self.label_columns
        sample.orders, sample.mixed_levels = self.orders, self.mixed_levels
        return sample

    def where(self, kept: Array) -> "Sample":
        """The rows that a mask keeps."""
        return self.with_values(self.values.compress(kept, axis=0))

    def decoded(self) -> Array:
        """The rows as a user's function gets them: labels, or float64."""
        if not self.holds_labels:
            return self.values.astype(np.float64, copy=False)
        rows = self.values.astype(np.float64).astype(object)
        for k, labels in enumerate(self.column_levels):
            if labels is not None:
                rows[:, k] = np.fromiter(labels, object)[self.values[:, k].astype(np.intp)]
        return rows

    def cell(self, row: int, column: int) -> str:
        if self.width == 1:
            return f"row {row}"
        label = column if self.column_names is None else self.column_names[column]
        return f"row {row}, column {label!r}"

    def check_finite(self, threads: int, *, allow_nan: bool = False, advice: str = "") -> None:
        if self.values.dtype.kind != "f":
            return
        where = core.first_non_finite(self.values, allow_nan, threads)
        if where is not None:
            raise self.non_finite(self.values[where], *where, advice) from None

    def non_finite(self, value: float, row: int, column: int, advice: str) -> ValueError:
        cell = self.cell(row, column)
        if np.isnan(value):
            return ValueError(f"{self.name} has a missing value (NaN) at {cell}{advice}")
        return ValueError(f"{self.name} has an infinite value at {cell}")


def sample_of(name: str, values: Array, column_levels: Sequence[list[Any] | None]) -> Sample:
    """Of numbers, of labels or of both, as `Sample.column_levels` says."""
    labels = [levels for levels in column_levels if levels is not None]
    if len(labels) in (0, len(column_levels)):
        return Sample(name, values, levels=labels or None)
    is_label = np.array([levels is not None for levels in column_levels])
    return Sample(name, values, label_columns=is_label, mixed_levels=column_levels)


def common_type(arrays: Sequence[Array]) -> np.dtype[Any]:
    """A type that holds all the arrays' values; float64 would round large 64-bit integers."""
    dtypes = {array.dtype for array in arrays}
    if len(dtypes) == 1:
        return dtypes.pop()
    dtype = np.result_type(*dtypes)
    return np.dtype(np.longdouble) if dtype == np.float64 and any(map(is_wide, arrays)) else dtype


def is_wide(values: Array) -> bool:
    """Whether float64 may round some of them."""
    if values.dtype.kind in "iu" and values.itemsize == 8 and values.size > 0:
        return max(int(values.max()), -int(values.min())) > 2**53
    return values.dtype.char == "g" and not fits_float64(values)


def fits_float64(values: Array) -> bool:
    with np.errstate(all="ignore"):
        return np.array_equal(values.astype(np.float64), values, equal_nan=True)


def as_floats(values: Array) -> Array:
    """As float64, unless only a wider type holds them."""
    return values.astype(np.longdouble if is_wide(values) else np.float64, copy=False)


def central_value(column: Array) -> Any:
    """What to subtract before rounding a column to float64, so that its differences survive.

    It is 0 where nothing would be rounded, so that codes such as allele counts keep their values.
    """
    if not is_wide(column):
        return 0
    present = np.sort(column[column == column])
    return np.longdouble(present[len(present) // 2])


def with_missing(values: Array, missing: Array) -> Array:
    if not missing.any():
        return values
    values = values.astype(common_type([values, np.empty(0)]))
    values[missing] = np.nan
    return values
