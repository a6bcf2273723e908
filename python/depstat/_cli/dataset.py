"""The input of a run: its features, and the variables that options name."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from .._files.delimited import NoHeaderError
from .._files.distances import distance_key, distances_in
from .._files.h5ad import read_h5ad
from .._files.tables import FileTable, read_table
from .._inputs.identity import find_ids, is_id_name
from .._inputs.name_lookup import Names
from .._inputs.ordered_categories import order_of
from .._inputs.sample import Sample, is_wide, sample_of, with_missing
from .._runtime.extras import require
from .._runtime.options import Array, Data
from .annotations import check_samples
from .console import counted, listed, note, warn
from .missing_rows import MissingRows
from .options import reading
from .roles import BOOLEANS, Roles

pl = require("polars", "cli")


class Features(NamedTuple):
    #: A matrix, or a `Sample` if some hold labels. It has no names, since they may repeat.
    values: Data
    names: Array


def _refuse(args: Namespace, options: Iterable[str], reason: str) -> None:
    for option in options:
        if (value := getattr(args, option)) is not None and value is not False:
            raise ValueError(f"--{option.replace('_', '-')} {reason}")


def _number_series(name: str, values: Array) -> Any:
    if is_wide(values) and not (values % 1 > 0).any():
        return pl.Series(name, [int(v) if v == v else None for v in values], pl.Int128)
    return pl.Series(name, values.astype(np.float64, copy=False), nan_to_null=True)


def _label_series(name: str, roles: Roles, column: int) -> Any:
    """With the order that the file gives them, if any."""
    order = roles.order(column)
    dtype = pl.Categorical if order is None else pl.Enum(list(dict.fromkeys(order)))
    return pl.Series(name, roles.labels(column).tolist(), dtype)


def _boolean_series(name: str, roles: Roles, column: int) -> Any:
    words = roles.table.labels(column)[roles.rows]
    return pl.Series(name, [word and BOOLEANS[word.lower()] for word in words], pl.Boolean)


def _with_labels(roles: Roles, columns: list[int], numbers: Array, is_label: Array) -> Sample:
    """The columns in order. `numbers` has those that are not labels."""
    labelled = np.array(columns)[is_label].tolist()
    codes, levels = roles.factorised(labelled)
    values = with_missing(codes, codes < 0)
    if is_label.all():
        sample = Sample("X", values, levels=levels)
    else:
        merged = np.empty((len(codes), len(columns)), numbers.dtype, "F")
        merged[:, is_label], merged[:, ~is_label] = values, numbers
        each = iter(levels)
        sample = sample_of("X", merged, [next(each) if flag else None for flag in is_label])
    for position, k, labels in zip(
        np.flatnonzero(is_label).tolist(), labelled, levels, strict=True
    ):
        if (categories := roles.order(k)) and labels and (order := order_of(categories, labels)):
            sample.orders[position] = order
    return sample


class Dataset:
    """A table, or the matrix and `obs` of an h5ad file, joined with any table of metadata."""

    def __init__(self, args: Namespace, *, may_be_distances: bool = False) -> None:
        self._args = args
        self._may_be_distances = may_be_distances
        #: Whether the input is a labelled matrix of distances.
        self.holds_distances = False
        self._matrix: Data = None
        self._excluded = list(args.exclude)
        #: The features that were given another role.
        self._taken: set[int] = set()
        #: The one that the metadata was joined on.
        self._key: list[int] = []
        #: Of the variables, and of features taken jointly.
        self.missing_rows = MissingRows()
        #: That of the features first, unless they are in `_matrix`.
        self._tables = self._h5ad() if args.input.suffix.lower() == ".h5ad" else [self._table()]
        if args.metadata is None:
            _refuse(args, ["metadata_id"], "needs --metadata")
        else:
            self._join(self._tables[-1])
        for roles in self._tables:
            for text in roles.table.notes:
                warn(text)
        for name in [*args.categorical, *self._excluded]:
            if not any(names.matches(name) for names, _ in self._sources()):
                self._locate(name)

    def _h5ad(self) -> list[Roles]:
        args = self._args
        _refuse(args, ["features_in_rows", "separator", "header"], "does not apply to h5ad files")
        matrix, names, obs = read_h5ad(args.input, args.layer, args.obsm, args.na)
        # AnnData says what names its rows.
        tables = [Roles(obs, args.id or "", args.categorical)]
        if isinstance(matrix, FileTable):
            self._names = matrix.lookup
            return [Roles(matrix, None, args.categorical), *tables]
        self._matrix, self._names = matrix, Names(names)
        return tables

    def _table(self) -> Roles:
        args = self._args
        _refuse(args, ["layer", "obsm"], "applies only to h5ad files")
        options = reading(args)
        id_name = options.pop("id")
        table = read_table(args.input, **options)
        if self._may_be_distances and (
            (key := distance_key(table)) is not None or args.metric == "precomputed"
        ):
            self.holds_distances, self._distances = True, (table, key or 0)
            # Only the IDs may go by the empty name, which a trailing separator has too.
            names = [name or f"unnamed {k + 1}" for k, name in enumerate(table.names)]
            id_name = names[key or 0] = table.names[key or 0]
            table = replace(table, names=names)
        elif args.features_in_rows:
            table = self._transposed(
                Roles(replace(table, has_dates=False), id_name, args.categorical)
            )
            id_name = ""
        self._names = table.lookup
        return Roles(table, id_name, args.categorical)

    def _transposed(self, roles: Roles) -> FileTable:
        table, key = roles.table, roles.key("--id", any_one=True)
        excluded = {k for name in self._excluded for k in table.lookup.matches(name)}
        self._excluded = [name for name in self._excluded if not table.lookup.matches(name)]
        # Unless all the features are labels, a column without a number describes them.
        numeric = set(np.flatnonzero(~np.isnan(table.values).all(axis=0)).tolist()) - {key}
        ids = {k for k in numeric if k in roles.ids or is_id_name(table.names[k])}
        described = {*table.lookup.matches("Description")}
        text = {*range(len(table.names))} - numeric if numeric - ids - described else set()
        text |= described
        self._leave_out([table.names[k] for k in sorted(text - excluded - {key})], "text or empty")
        self._leave_out([table.names[k] for k in sorted(ids - text - excluded)], "IDs")
        dropped = text | ids | excluded | {key}
        samples = [
            k
            for k, name in enumerate(table.names)
            if k not in dropped and (name or any(table.text(k)))
        ]
        if not samples:
            raise ValueError(f"{table.path} has no column of samples")
        # The metadata says which columns are samples.
        if self._args.metadata is None:
            check_samples(table, samples)
        return table.transposed(key, samples)

    def _join(self, data: Roles) -> None:
        args = self._args
        try:
            table = read_table(args.metadata, decimal=reading(args)["decimal"], missing=args.na)
        except NoHeaderError as error:
            raise ValueError(f"{args.metadata} needs a first row of column names") from error
        key = data.key("--id")
        shared = data.table.names[key]
        is_shared = (
            not data.table.identity.counts_rows(key) and shared and table.lookup.matches(shared)
        )
        metadata = Roles(
            table,
            shared if is_shared and args.metadata_id is None else args.metadata_id,
            args.categorical,
        )
        sides = (data, key, "--id"), (metadata, metadata.key("--metadata-id"), "--metadata-id")
        ours, theirs = (roles.row_ids(column, option) for roles, column, option in sides)
        # Two tables of row numbers may be parts of one.
        most = max(len(ours), len(theirs))
        are_numbered = [roles.table.identity.counts_rows(k, most) for roles, k, _ in sides]
        for roles, column, option in compress(sides, are_numbered):
            if roles.id_name is None and not all(are_numbered):
                roles.table.identity.refuse_row_numbers(column, option)
        rows = find_ids(ours, theirs)
        if not len(both := np.flatnonzero(rows >= 0)):
            some = [listed(list(filter(None, ids)), 3) for ids in (ours, theirs)]
            raise ValueError(
                f"no ID is in both {args.input} ({some[0]}) and {args.metadata} "
                f"({some[1]}); see --id, --metadata-id and --features-in-rows"
            )
        on = " and ".join(f"{r.table.identity.title(k)} of {r.table.path}" for r, k, _ in sides)
        note(args, f"{counted(len(both), 'sample')} joined on {on}")
        self._key = [key] * (data is self._tables[0])
        self._tables[0].rows, data.rows, metadata.rows = both, both, rows[both]
        for roles, ids in (data, ours), (metadata, theirs):
            if lost := len(ids) - len(both):
                alone = np.delete(np.array(ids, object), roles.rows)
                names = listed(list(filter(None, alone))) or "no ID"
                warn(
                    f"left out {counted(lost, 'sample')} found only in {roles.table.path}: {names}"
                )
        if self._matrix is not None and len(both) < len(data.table):
            self._matrix = self._matrix[data.rows]
        self._tables.append(metadata)

    def _sources(self) -> list[tuple[Names, Roles | None]]:
        """Where a name may be found. None stands for the matrix."""
        tables = [(roles.table.lookup, roles) for roles in reversed(self._tables)]
        return [*tables] if self._matrix is None else [*tables, (self._names, None)]

    def _locate(self, name: str) -> tuple[Roles | None, int]:
        """A name as typed comes before one in another case, and the metadata before the input."""
        sources = self._sources()
        exact = [source for source in sources if name in source[0].names]
        for names, roles in exact or sources:
            if names.matches(name):
                return roles, names.find(name, roles.table.path if roles else self._args.input)
        known = Names(self.known_names())
        owner = f"{self._args.input}" + (f" with {self._args.metadata}" * bool(self._args.metadata))
        return None, known.find(name, owner, "feature" if self._args.features_in_rows else "column")

    def _series(self, name: str, as_labels: bool) -> Any:
        roles, column = self._locate(name)
        if roles is None or roles.table.lookup is self._names:
            self._taken.add(column)
        elif name in self._names.names and self._matrix is None:
            self._taken.update(self._names.matches(name))
        if roles is None:
            values = self._matrix[:, [column]]
            series = pl.Series(
                name, np.ravel(values.toarray() if hasattr(values, "tocsr") else values)
            )
            declared = Names(self._args.categorical).matches(name)
            if as_labels or declared:
                series = series.fill_nan(None).cast(pl.String).cast(pl.Categorical)
            return series
        if not as_labels and column not in roles.labelled:
            series = _number_series(name, roles.numbers([column])[:, 0])
        elif not as_labels and roles.holds_booleans(column):
            series = _boolean_series(name, roles, column)
        elif column in roles.ids and roles.all_differ(column):
            raise ValueError(
                f"every row has its own value of {name!r}, so it is an ID, not a label"
            )
        else:
            series = _label_series(name, roles, column)
        if series.null_count() == len(series):
            raise ValueError(f"{name!r} has no values")
        return series

    def variable(self, names: Sequence[str], *, as_labels: bool = False) -> Data:
        """A frame of the columns so named, or None without names. They cease to be features."""
        columns = [self._series(name, as_labels) for name in dict.fromkeys(names)]
        for series in columns:
            self.missing_rows.add(series.to_frame(), [series.name])
        return pl.DataFrame(columns) if columns else None

    def labels(self, names: Sequence[str]) -> Array | None:
        """A label for each row, or None. Several columns are joined into one label."""
        if (frame := self.variable(names, as_labels=True)) is None:
            return None
        joined = [None if None in row else "\t".join(row) for row in frame.iter_rows()]
        return np.array(joined, object)

    def design(self) -> dict[str, Any]:
        """The keywords of the options that describe the study, if they were given."""
        args = self._args
        keywords = {
            "strata": self.labels(args.strata),
            "given": self.variable(args.given),
            "clusters": self.labels(args.clusters),
            "serial": args.serial or None,
        }
        return {key: value for key, value in keywords.items() if value is not None}

    def _leave_out(self, names: Sequence[str], reason: str) -> None:
        if names:
            shown = listed([name or "(unnamed)" for name in names])
            note(self._args, f"Left out as {reason}: {shown}")

    def _chosen(self) -> list[int]:
        """The features that --x names, or else all that have no other role."""
        names, path = self._names, self._args.input
        dropped = {k for name in self._excluded for k in names.matches(name)}
        if self._args.x:
            named = dict.fromkeys(names.find(name, path) for name in self._args.x)
            return [k for k in named if k not in dropped]
        dropped |= self._taken
        if self._matrix is None:
            roles = self._tables[0]
            ids = sorted({*self._key, *roles.ids} - dropped)
            shown = [k for k in ids if names.names[k] or not self._args.features_in_rows]
            self._leave_out([names.names[k] for k in shown], "IDs")
            unnamed = [k for k, name in enumerate(names.names) if not name]
            dropped |= {*ids, *(k for k in unnamed if not any(roles.table.text(k)))}
        return [k for k in range(len(names.names)) if k not in dropped]

    def _from_table(self, columns: list[int], jointly: bool) -> tuple[Data, list[int]]:
        roles, names = self._tables[0], self._names.names
        labelled = [k for k in columns if k in roles.labelled]
        numeric = [k for k in columns if k not in roles.labelled]
        values = roles.numbers(numeric)
        flags = [k for k in labelled if roles.holds_booleans(k)]
        # Beside other labels alone they stay labels, which lie as far apart as 0 and 1 do.
        if flags and (numeric or len(flags) == len(labelled) > 1):
            ones = [_boolean_series("", roles, k).cast(pl.Float64).to_numpy() for k in flags]
            values = np.column_stack([values, *ones])[:, np.argsort(numeric + flags)]
            labelled, numeric = sorted({*labelled} - {*flags}), sorted(numeric + flags)
        # Labels count beside numbers only if they are asked for.
        if (
            jointly
            and numeric
            and not (labelled and (self._args.x or self._args.metric == "gower"))
        ):
            empty = np.isnan(values).all(axis=0)
            self._leave_out([names[k] for k in labelled], "labels among numbers")
            self._leave_out([names[k] for k in np.array(numeric)[empty]], "empty")
            return values[:, ~empty] if empty.any() else values, np.array(numeric)[~empty].tolist()
        if not labelled:
            return values, columns
        note(self._args, f"Read as labels: {listed([names[k] for k in labelled])}")
        is_label = np.isin(columns, labelled)
        return _with_labels(roles, columns, values, is_label), columns

    def features(self, *, jointly: bool = False) -> Features:
        """Take the variables first. `jointly` is for features that make up one point together."""
        columns = self._chosen()
        if self._matrix is None:
            values, columns = self._from_table(columns, jointly)
        elif declared := [name for name in self._args.categorical if not self._locate(name)[0]]:
            raise ValueError(f"--categorical applies to obs, but {declared[0]!r} is in the matrix")
        else:
            whole = columns == list(range(len(self._names.names)))
            values = self._matrix if whole else self._matrix[:, columns]
        if not columns:
            raise ValueError(f"{self._args.input} has no features left to use")
        names = [self._names.names[k] or f"unnamed {k + 1}" for k in columns]
        if repeats := [name for name, count in Counter(names).items() if count > 1]:
            warn(f"features that share a name are kept apart: {listed(repeats)}")
        if jointly:
            self.missing_rows.add(values.values if isinstance(values, Sample) else values, names)
        return Features(values, np.array(names, object))

    def distances(self) -> Array:
        """Between the rows in use, if the input holds them."""
        if self._args.x or self._excluded:
            raise ValueError("--x and --exclude do not apply to a matrix of distances")
        rows = self._tables[0].rows
        return distances_in(*self._distances)[0][rows][:, rows]

    def known_names(self) -> list[str]:
        return [name for names, _ in self._sources() for name in names.names if name]
