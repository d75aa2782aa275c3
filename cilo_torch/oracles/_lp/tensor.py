"""The simplex method of `primal`, as tensor code that pivots all rows at once."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import pad

from cilo_torch.oracles._lp.ends import Ends
from cilo_torch.oracles._lp.repair import Starts, nudged_values
from cilo_torch.oracles._lp.tableau import LEAST_GAIN, ZERO, Compressed, Tableau
from cilo_torch.oracles._lp.tolerances import EPSILON, FEASIBILITY, OPTIMALITY, OWN_COST, ROUNDING
from cilo_torch.oracles._ties import unit_rows

# A chunk's tableaus hold at most this many numbers, 256 MB.
_CHUNK_ENTRIES = 2**25
# Setting finished rows aside waits for the device, so it is not done at each pivot.
_PIVOTS_BETWEEN_CHECKS = 8


@dataclass
class _Walks:
    """The state of each row of costs. The fields are those of a `Tableau`, with one more axis."""

    slopes: Tensor
    reduced: Tensor
    basic: Tensor
    nonbasic: Tensor
    directions: Tensor
    values: Tensor
    nudged: Tensor
    lower: Tensor
    upper: Tensor
    vertex: Tensor
    size: Tensor

    def select(self, rows: Tensor) -> "_Walks":
        return _Walks(*(tensor[rows] for tensor in vars(self).values()))


class TensorSimplex:
    """A tableau's data on one device."""

    def __init__(self, start: Tableau, device: torch.device) -> None:
        def moved(array: np.ndarray) -> Tensor:
            return torch.tensor(array, device=device)

        total = len(start.vertex)
        self.count = total - (len(start.matrix.starts) - 1)
        self.start, self.most_pivots = start, start.most_pivots
        # A spare basic variable, which is free and never moves, keeps every axis from being empty.
        self.slopes = moved(np.pad(start.slopes, ((0, 1), (0, 0))))
        self.basic, self.nudged = moved(np.append(start.basic, total)), moved(_pad(start.nudged, 0))
        self.nonbasic = moved(np.where(start.directions != 0, start.nonbasic, total))
        self.directions, self.vertex = moved(start.directions), moved(_pad(start.vertex, 0))
        self.lower, self.upper = moved(_pad(start.lower, -np.inf)), moved(_pad(start.upper, np.inf))
        self.matrix = moved(_dense(start.matrix, self.count))
        self.duals = moved(_dense(start.duals, total + 1))

    def solve(
        self, costs: Tensor, ends: Ends | None = None, starts: Starts | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each row's decision, and whether it is certified. `starts` go with `ends`."""
        rows = max(_CHUNK_ENTRIES // (self.slopes.numel() + 8 * len(self.vertex)), 1)
        chunks = []
        for part in (slice(first, first + rows) for first in range(0, len(costs), rows)):
            unit = pad(unit_rows(costs[part].double()), (0, len(self.vertex) - self.count))
            if ends is None or starts is None:
                chunks.append(self._solve_chunk(unit, self._shared_walks(unit)))
            else:
                walks = self._own_walks(unit, ends[part], starts.of_rows(part))
                chunks.append(self._solve_chunk(unit, walks))
        decisions, certified = map(torch.cat, zip(*chunks, strict=True))
        if starts is not None:
            certified &= torch.as_tensor(starts.slots >= 0, device=certified.device)
        return decisions, certified

    def _shared_walks(self, costs: Tensor) -> _Walks:
        changing = self.basic, self.nonbasic, self.directions, self.vertex[self.basic], self.nudged
        fixed = self.lower, self.upper, self.vertex, costs.new_full((1,), self.start.size)
        return _Walks(
            self.slopes.repeat(len(costs), 1, 1),
            costs[:, self.nonbasic] + costs[:, self.basic] @ self.slopes,
            *(tensor.repeat(len(costs), 1) for tensor in changing),
            *(tensor.expand(len(costs), -1) for tensor in fixed),
        )

    def _own_walks(self, costs: Tensor, ends: Ends, starts: Starts) -> _Walks:
        def moved(array: np.ndarray, spare: float | None = None) -> Tensor:
            tensor = torch.tensor(array, device=costs.device)
            return tensor if spare is None else pad(tensor, (0, 1), value=spare)

        start, spare = self.start, len(self.start.vertex)
        lower, upper = ends.spread(start.lower, start.upper)
        vertex = np.tile(start.vertex, (len(lower), 1))
        vertex[:, ends.lines] = np.clip(0, ends.lower, ends.upper)
        low, high = (np.take_along_axis(bounds, starts.basic, 1) for bounds in (lower, upper))
        slopes = pad(moved(starts.slopes[starts.slots.clip(min=0)]), (0, 0, 0, 1))
        basic = moved(starts.basic, spare)
        nonbasic = moved(np.where(starts.directions != 0, starts.nonbasic, spare))
        return _Walks(
            slopes,
            costs.gather(1, nonbasic) + (costs.gather(1, basic).unsqueeze(1) @ slopes).squeeze(1),
            basic,
            nonbasic,
            moved(starts.directions * (starts.slots >= 0)[:, None]),
            moved(starts.values, 0),
            moved(nudged_values(starts, low, high), 0),
            moved(lower, -np.inf),
            moved(upper, np.inf),
            moved(vertex, 0),
            moved(starts.sizes[:, None]),
        )

    def _solve_chunk(self, costs: Tensor, walks: _Walks) -> tuple[Tensor, Tensor]:
        bounds = walks.lower, walks.upper
        points, reduced = torch.zeros_like(costs), torch.zeros_like(costs)
        rows = torch.arange(len(costs), device=costs.device)
        for _ in range(0, self.most_pivots, _PIVOTS_BETWEEN_CHECKS):
            for _ in range(_PIVOTS_BETWEEN_CHECKS):
                self._pivot(walks)
            points[rows] = self._vertices(walks)
            reduced[rows] = torch.zeros_like(costs[rows]).scatter_(1, walks.nonbasic, walks.reduced)
            (unfinished,) = (walks.directions * walks.reduced < -LEAST_GAIN).any(1).nonzero().T
            if not len(unfinished):
                break
            if len(unfinished) < len(rows):
                walks, rows = walks.select(unfinished), rows[unfinished]
        points = points[:, : self.count]
        return points, self._certify(costs, points, reduced, *bounds)

    def _pivot(self, walks: _Walks) -> None:
        """One step along each row's steepest edge. A row at its optimum stays there."""
        height, width = self.slopes.shape
        gains = -walks.directions * walks.reduced
        norms = 1 + torch.linalg.vector_norm(walks.slopes, dim=1).square()
        # In float32, edges that differ by rounding alone tie, and the first is taken.
        scores = torch.where(gains > LEAST_GAIN, gains / norms.sqrt(), 0.0).float()
        score, column = scores.max(1, keepdim=True)
        entering, direction = walks.nonbasic.gather(1, column), walks.directions.gather(1, column)
        along = walks.slopes.gather(2, column.unsqueeze(1).expand(-1, height, 1)).squeeze(2)
        along = torch.where(along.abs() > ZERO, along, 0.0)
        rates = direction * along

        limits = torch.where(
            rates > 0, walks.upper.gather(1, walks.basic), walks.lower.gather(1, walks.basic)
        )
        rooms = torch.where(rates != 0, (limits - walks.nudged) / rates, torch.inf)
        room, row = rooms.min(1, keepdim=True)
        low, high = walks.lower.gather(1, entering), walks.upper.gather(1, entering)
        span = high - low
        nudged_step = torch.minimum(room, span)
        moves = (score > 0) & nudged_step.isfinite()
        exchanges = moves & (room < span)
        rate = rates.gather(1, row)
        step = torch.where(exchanges, (limits - walks.values).gather(1, row) / rate, span)
        origin = torch.where(direction > 0, low, high)
        for values, length in ((walks.values, step), (walks.nudged, nudged_step)):
            values += torch.where(moves, length, 0.0) * rates
            _put(values, row, origin + direction * length, exchanges)
        _put(walks.directions, column, torch.where(exchanges, -rate.sign(), -direction), moves)
        _put(walks.nonbasic, column, walks.basic.gather(1, row), exchanges)
        _put(walks.basic, row, entering, exchanges)

        # With these two entries shifted, one outer product makes the whole exchange.
        inverse = torch.where(exchanges, direction / rate, 0.0)
        across = walks.slopes.gather(1, row.unsqueeze(2).expand(-1, 1, width)).squeeze(1)
        ratios = across.scatter_add_(1, column, -torch.ones_like(inverse)) * inverse
        along.scatter_add_(1, row, torch.ones_like(inverse))
        walks.slopes.addcmul_(along.unsqueeze(2), ratios.unsqueeze(1), value=-1)
        walks.reduced -= walks.reduced.gather(1, column) * ratios

    def _vertices(self, walks: _Walks) -> Tensor:
        low, high = walks.lower.gather(1, walks.basic), walks.upper.gather(1, walks.basic)
        rounding = ZERO / 10 * (high - low).clamp(max=walks.size)
        values = torch.where(walks.values.abs() > rounding, walks.values, 0.0)
        values = torch.where(values > high - rounding, high, values)
        values = torch.where(values < low + rounding, low, values)
        ends = torch.where(
            walks.directions > 0,
            walks.lower.gather(1, walks.nonbasic),
            walks.upper.gather(1, walks.nonbasic),
        )
        return walks.vertex.scatter(1, walks.nonbasic, ends).scatter_(1, walks.basic, values)

    def _certify(
        self, costs: Tensor, points: Tensor, final_reduced: Tensor, lower: Tensor, upper: Tensor
    ) -> Tensor:
        """Whether each point is feasible, and duals prove it optimal, by the problem's own data."""
        count, sizes = self.count, self.matrix.abs()
        values = points @ self.matrix.T
        is_inside = (lower[:, :count] < points) & (points < upper[:, :count])
        allowed = torch.where(is_inside, FEASIBILITY * points, ROUNDING * points).abs() @ sizes.T
        above, below = values - lower[:, count:-1], upper[:, count:-1] - values
        feasible = (torch.minimum(above, below) >= -allowed).all(1) & points.isfinite().all(1)

        duals = (costs - final_reduced) @ self.duals.T
        duals = torch.where(torch.where(duals > 0, above, below) <= allowed, duals, 0.0)
        costs = costs[:, :count]
        reduced = costs - duals @ self.matrix
        terms = costs.abs() + duals.abs() @ sizes
        own = costs.abs() + torch.where(costs == 0, 1.0, costs.abs()).amin(1, keepdim=True)
        allowed = torch.minimum(OPTIMALITY * (1 + terms), OWN_COST * own) - EPSILON * terms
        cannot_fall = (reduced <= allowed) | (points == lower[:, :count])
        cannot_rise = (reduced >= -allowed) | (points == upper[:, :count])
        return feasible & (cannot_fall & cannot_rise).all(1)


def _put(target: Tensor, index: Tensor, new: Tensor, where: Tensor) -> None:
    target.scatter_(1, index, torch.where(where, new, target.gather(1, index)))


def _pad(array: np.ndarray, value: float) -> np.ndarray:
    return np.append(array, value)


def _dense(rows: Compressed, width: int) -> np.ndarray:
    parts = rows.values, rows.columns.astype(np.int64), rows.starts.astype(np.int64)
    return sparse.csr_array(parts, shape=(len(rows.starts) - 1, width)).toarray()
