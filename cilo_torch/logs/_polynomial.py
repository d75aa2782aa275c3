"""Costs that are polynomials of the features, fitted to totals or to single costs.

Each term has a weight that all items share, and weights of their own. How far each of those groups
is shrunk is set by the marginal likelihood (MacKay, 1992), which drops the terms that do not help.
An item that was never seen is thus predicted to be like the others.
"""

import copy
import math
from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import Self

import torch
from torch import Tensor, nn

from cilo_torch.logs._logged import Seen
from cilo_torch.logs._networks import Standardized

_MOST_WEIGHTS, _MOST_WORK, _NUMBERS_AT_ONCE, _ROUNDS = 1200, 1e12, 2**22, 12


class Polynomial(nn.Module):
    """A polynomial's terms. `with_weights` returns a copy that maps features to costs."""

    weights: Tensor

    def __init__(self, inputs: Standardized, span: Tensor, degree: int) -> None:
        super().__init__()
        self.inputs, self.degree = inputs, degree
        self.basis = torch.column_stack([span, torch.ones(len(span))])
        varying = inputs.deviation.isfinite().nonzero()[:, 0].tolist()
        is_flag, one = inputs.is_flag.tolist(), len(inputs.mean)
        terms = [
            [*term, *[one] * (max(degree, 1) - order)]
            for order in range(degree + 1)
            for term in combinations_with_replacement(varying, order)
            if not any(is_flag[column] and term.count(column) > 1 for column in term)
        ]
        self.terms = torch.tensor(terms)
        is_shared = torch.arange(self.basis.shape[1]) == span.shape[1]
        self.groups = (2 * torch.arange(len(terms))[:, None] + is_shared).flatten()
        if inputs.is_by_item:  # Only the constant has a weight for each item.
            self.groups = torch.cat([is_shared.long(), 1 + torch.arange(1, len(terms))])

    @staticmethod
    def is_affordable(inputs: Standardized, span: Tensor, degree: int, seen: Seen) -> bool:
        terms, rank = (
            math.comb(int(inputs.deviation.isfinite().sum()) + degree, degree),
            span.shape[1],
        )
        weights = rank + terms if inputs.is_by_item else (rank + 1) * terms
        equations = len(seen) if seen.is_total else seen.amounts.sum().item()
        return not degree or (weights <= _MOST_WEIGHTS and equations * weights**2 <= _MOST_WORK)

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([self._costs(part) for part in features.split(self._rows_at_once)])

    def with_weights(self, weights: Tensor) -> Self:
        fitted = copy.copy(self)
        fitted.weights = weights
        return fitted

    def moments(self, seen: Seen) -> Tensor:
        """The Gram matrix of (design, target, 1), which adds up over rows."""
        total = torch.zeros(len(self.groups) + 2, len(self.groups) + 2, dtype=torch.float64)
        for terms, amounts, targets in self._equations(seen):
            own = amounts @ self.basis
            if self.inputs.is_by_item:
                design = torch.cat([own, terms[:, 1:]], 1)
            else:
                design = (terms.unsqueeze(2) * own.unsqueeze(1)).flatten(1)
            rows = torch.column_stack([design, targets, torch.ones_like(targets)])
            total.addmm_(rows.T, rows)
        return total

    def shrunk(self, moments: Tensor) -> Self:
        gram, pulled, squares, count = moments[:-2, :-2], moments[:-2, -2], *moments.diagonal()[-2:]
        if not (squares and gram.any()):
            return self.with_weights(torch.zeros_like(pulled))

        def by_group(values: Tensor) -> Tensor:
            return self.groups.bincount(values)[self.groups]

        typical = squares / gram.diagonal().max()
        variances, noise = typical.expand(len(pulled)), 0.1 * squares / count
        for _ in range(_ROUNDS):
            sizes = variances.sqrt()
            scaled = gram * sizes * sizes[:, None]
            noise = noise.clamp(min=1e-13 * scaled.trace())  # So that the factoring cannot fail.
            factor = torch.linalg.cholesky(scaled / noise + torch.eye(len(sizes)))
            inverse = torch.cholesky_inverse(factor)
            weights = sizes * torch.cholesky_solve((sizes * pulled / noise)[:, None], factor)[:, 0]
            used = (1 - inverse.diagonal()).clamp(min=1e-12)
            variances = (by_group(weights.square()) / by_group(used)).clamp(
                1e-16 * typical, 1e8 * typical
            )
            left = squares - 2 * weights @ pulled + weights @ gram @ weights
            noise = left / (count - used.sum()).clamp(min=1)
        return self.with_weights(weights)

    def least_squares(self, moments: Tensor) -> Self:
        inverse = torch.linalg.pinv(moments[:-2, :-2], rtol=1e-12, hermitian=True)
        return self.with_weights(inverse @ moments[:-2, -2])

    @property
    def _rows_at_once(self) -> int:
        per_row = self.terms.numel() * (len(self.basis) if self.inputs.is_by_item else 1)
        return max(_NUMBERS_AT_ONCE // (per_row + len(self.groups) + len(self.basis)), 1)

    def _terms(self, features: Tensor) -> Tensor:
        return nn.functional.pad(self.inputs(features), (0, 1), value=1.0)[..., self.terms].prod(-1)

    def _costs(self, features: Tensor) -> Tensor:
        terms, width = self._terms(features), self.basis.shape[1]
        if self.inputs.is_by_item:
            return self.basis @ self.weights[:width] + terms[..., 1:] @ self.weights[width:]
        return terms @ self.weights.view(-1, width) @ self.basis.T

    def _equations(self, seen: Seen) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """The terms, the amounts and the target of each total or single cost, in batches."""
        by_item, dim = self.inputs.is_by_item, len(self.basis)
        per_row = 1 if seen.is_total else int(seen.amounts.sum(1).max().clamp(min=1))
        for batch in torch.arange(len(seen)).split(max(self._rows_at_once // per_row, 1)):
            part = seen[batch]
            terms = self._terms(part.features)
            if seen.is_total:
                terms = (part.amounts.unsqueeze(2) * terms).sum(1) if by_item else terms
                yield terms, part.amounts, part.targets
            else:
                rows, items = part.amounts.nonzero().T
                terms = terms[rows, items] if by_item else terms[rows]
                yield terms, nn.functional.one_hot(items, dim).double(), part.targets[rows, items]
