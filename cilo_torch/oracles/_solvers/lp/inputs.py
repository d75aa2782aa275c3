"""How the names in `given` set the bounds and right-hand sides of a problem as it was stated.

A *line* is a variable or a constraint, with the variables first. An *end* is a line's lower or
upper bound, with all the lower ones first.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse

from cilo_torch._kernel import Indices
from cilo_torch.oracles._contract.given import Shape
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector


@dataclass(frozen=True)
class Inputs:
    """The ends that depend on named values, as `offsets` plus `matrix` times those values.

    Attributes:
        shapes: Each name's shape. The values are all their entries in turn.
        defaults: The values that the problem was built with.
    """

    shapes: dict[str, Shape]
    defaults: Vector
    matrix: sparse.csc_array
    offsets: Vector

    @classmethod
    def setting(cls, stated: Polytope, named: dict[str, tuple[Shape, Indices]]) -> Self:
        """Each name sets some ends to its values. Its indices have a row for each side it sets."""
        present = ends_of(stated)
        sizes = [ends.shape[1] for _, ends in named.values()]
        columns = [
            np.broadcast_to(start + np.arange(ends.shape[1]), ends.shape).ravel()
            for start, (_, ends) in zip(accumulate([0, *sizes]), named.values(), strict=False)
        ]
        rows = np.concatenate([ends.ravel() for _, ends in named.values()])
        entries = np.ones(len(rows)), (rows, np.concatenate(columns))
        return cls(
            {name: shape for name, (shape, _) in named.items()},
            np.concatenate([present[ends[0]] for _, ends in named.values()]),
            sparse.csc_array(entries, (len(present), sum(sizes))),
            np.zeros(len(present)),
        )

    @classmethod
    def none(cls, stated: Polytope) -> Self:
        count = len(ends_of(stated))
        return cls({}, np.zeros(0), sparse.csc_array((count, 0)), np.zeros(count))

    @classmethod
    def of_scipy(cls, stated: Polytope) -> Self:
        """The names of `linprog`'s right-hand sides, and `lower` and `upper`."""
        count, lines = len(stated.lower), len(stated.lower) + len(stated.row_lower)
        is_equality = stated.row_lower == stated.row_upper
        named = {
            "b_ub": np.add.outer([lines + count], np.flatnonzero(~is_equality)),
            "b_eq": np.add.outer([count, lines + count], np.flatnonzero(is_equality)),
            "lower": np.arange(count)[None],
            "upper": lines + np.arange(count)[None],
        }
        return cls.setting(
            stated, {name: (ends.shape[1:], ends) for name, ends in named.items() if ends.size}
        )

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        defaults, offsets, values, places = (
            stored[name].numpy() for name in ("defaults", "offsets", "values", "places")
        )
        matrix = sparse.csc_array((values, tuple(places)), (len(offsets), len(defaults)))
        return cls(stored["shapes"], defaults, matrix, offsets)

    def stored(self) -> dict[str, Any]:
        entries = self.matrix.tocoo()
        arrays = {
            "defaults": self.defaults,
            "offsets": self.offsets,
            "values": entries.data,
            "places": np.stack(entries.coords),
        }
        return {"shapes": self.shapes} | {name: torch.tensor(each) for name, each in arrays.items()}

    def with_more_rows(self, count: int) -> Self:
        """For the same problem with constraints appended, which no name sets."""
        half, matrix = len(self.offsets) // 2, self.matrix
        ends = matrix.indices + count * (matrix.indices >= half)
        offsets = np.pad(self.offsets.reshape(2, half), ((0, 0), (0, count))).ravel()
        shape = len(offsets), matrix.shape[1]
        moved = sparse.csc_array((matrix.data, ends, matrix.indptr), shape)
        return replace(self, matrix=moved, offsets=offsets)

    def columns(self, names: Iterable[str]) -> Indices:
        return np.concatenate([np.arange(0), *(np.arange(*self._spans[name]) for name in names)])

    def default(self, name: str) -> torch.Tensor:
        return torch.tensor(self.defaults[self.columns([name])]).reshape(self.shapes[name])

    def name_at(self, column: int) -> str:
        return next(name for name, (_, stop) in self._spans.items() if column < stop)

    def moved_rows(self, count: int) -> Indices:
        """The constraints that some name sets, in a problem of `count` variables."""
        lines = np.unique(self.matrix.indices % (len(self.offsets) // 2))
        return lines[lines >= count] - count

    @cached_property
    def _spans(self) -> dict[str, tuple[int, int]]:
        stops = accumulate([0, *map(math.prod, self.shapes.values())])
        return dict(zip(self.shapes, pairwise(stops), strict=True))


def ends_of(polytope: Polytope) -> Vector:
    return np.concatenate([polytope.lower, polytope.row_lower, polytope.upper, polytope.row_upper])
