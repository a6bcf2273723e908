"""The order of an ordered categorical column."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._runtime.options import Array


class Order(NamedTuple):
    #: Ascending, with those that no row has.
    categories: list[Any]
    #: The position among them of each code's label.
    ranks: Array


def order_of(categories: list[Any], labels: Sequence[Any]) -> Order | None:
    """`labels` are by code. None if one of them is not among the categories."""
    rank_of = {category: rank for rank, category in enumerate(categories)}
    ranks = [rank_of.get(label) for label in labels]
    return None if None in ranks else Order(categories, np.array(ranks, np.int32))


def common_order(orders: Sequence[Order], labels: Sequence[Any]) -> Order | None:
    """The order that several samples' orders add up to, unless they conflict or leave a doubt."""
    sorter: TopologicalSorter[Any] = TopologicalSorter()
    for order in orders:
        sorter.add(order.categories[0])
        for lower, higher in pairwise(order.categories):
            sorter.add(higher, lower)
    try:
        sorter.prepare()
    except CycleError:
        return None
    categories: list[Any] = []
    while len(lowest := sorter.get_ready()) == 1:
        categories += lowest
        sorter.done(*lowest)
    return None if lowest else order_of(categories, labels)
