"""A plan from the user's own model for a known demand."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from cilo_torch._checks import as_array, whole_number
from cilo_torch._kernel import Indices
from cilo_torch._names import some
from cilo_torch.oracles._adapters.cvxpy import staged_cvxpy
from cilo_torch.oracles._adapters.file import staged_file
from cilo_torch.oracles._contract.description import storable
from cilo_torch.oracles._contract.given import Given, InfeasibleError
from cilo_torch.oracles._contract.naming import Naming
from cilo_torch.oracles._contract.oracle import Oracle
from cilo_torch.oracles._contract.plan import Keywords, Plan
from cilo_torch.oracles._problems.linear_program import LinearProgram
from cilo_torch.oracles._solvers.lp.inputs import Inputs
from cilo_torch.oracles._solvers.lp.polytope import MOST_VARIABLES
from cilo_torch.oracles._solvers.lp.stages import FIRST, SCENARIOS, Stages

_SHORTAGE = "If an uncertain value is to blame, add a variable for the shortage, with a cost"


@storable
class TwoStage(Plan):
    """A plan from your own linear or integer model, which you write once for a known demand.

    Some variables are decided *first*, such as what to make. Then the uncertain quantities are
    seen, and all other variables, the *second stage*, take their best values, such as what to ship
    or leave short. Called on scenarios `(..., items, S)`, the plan returns the first stage with the
    best mean objective, from one program that has a second stage for each scenario. `realised` is
    the model's whole objective, with the first stage fixed and the true quantities put in.

    Every scenario must allow some second stage. That program may have a million variables. `given`
    also takes `available`, and an unavailable item's quantity then counts as zero.

    Args:
        model: The path of an `.lp` or `.mps` file, or a cvxpy `Problem`. It must be feasible with
            the values that it holds. A Parameter that has no value counts as 1.
        first: The variables to decide first, in the order of the decisions. For a file, they are
            names or patterns. For cvxpy, they are Variables.
        uncertain: The items. For a file, they are the constraints whose right-hand sides are
            unknown, by name or pattern. For cvxpy, they are the entries of one or more Parameters.
        given: What else differs from row to row and is known, as in `from_file` or `from_cvxpy`.
        scenarios: How many scenarios a model that is trained for this plan forecasts.

    Examples:
        A unit costs 1 to make, and 4 to buy in once the demand is known:

        >>> import cvxpy as cp, torch
        >>> from cilo_torch.oracles import TwoStage
        >>> make, buy, demand = cp.Variable(nonneg=True), cp.Variable(nonneg=True), cp.Parameter()
        >>> model = cp.Problem(cp.Minimize(make + 4 * buy), [make + buy >= demand])
        >>> plan = TwoStage(model, first=[make], uncertain=demand)
        >>> plan(torch.tensor([[10.0, 20.0, 30.0, 40.0, 50.0]]))
        tensor([40.])
        >>> plan.realised(torch.tensor([40.0]), torch.tensor([42.0])).item()
        48.0
    """

    def __init__(
        self, model: Any, first: Any, uncertain: Any, given: Any = (), *, scenarios: int = 32
    ) -> None:
        lists = [
            [*each] if isinstance(each, list | tuple) else [each]
            for each in (first, uncertain, given)
        ]
        if not (lists[0] and lists[1]):
            raise ValueError("`first` and `uncertain` must each name something in the model")
        for name in (each for each in lists[1] if str(each) in map(str, lists[2])):
            raise ValueError(f"{name} cannot be both `uncertain` and `given`")
        is_file = isinstance(model, str | PathLike)
        try:
            program, places, names = (staged_file if is_file else staged_cvxpy)(model, *lists)
        except ValueError as error:
            advice = ". Give what is `uncertain` or `given` a typical value in the model"
            raise ValueError(f"{error}{advice * ('infeasible' in str(error))}") from None
        inputs, naming = program._program.inputs, program._naming
        assert inputs is not None
        assert naming is not None
        items = len(inputs.columns(names))
        shapes = {name: shape for name, shape in inputs.shapes.items() if name not in names}
        stages = Stages(
            program._program.wording.stated,
            np.zeros(program._variable_count)
            if program._known_costs is None
            else program._known_costs,
            replace(inputs, shapes={SCENARIOS: (items,), **shapes}),
            np.array(places),
        )
        if is_file:
            own = {naming.label(place): () for place in places}
        else:
            own = {each.name(): each.shape for each in lists[0]}
        lines = [*map(naming.label, range(len(stages.costs))), *naming.constraints]
        has_names = is_file or len(names) == items > 1
        self._prepare(stages, own, lines, scenarios, names if has_names else None, program.maximize)

    def _prepare(
        self,
        stages: Stages,
        decided: dict[str, Any],
        lines: list[str],
        scenarios: int,
        items: list[str] | None,
        maximize: bool,
    ) -> None:
        Oracle.__init__(self, stages.items, maximize=maximize)
        self._stages, self._lines, self.item_names = stages, lines, items
        self.scenarios, self._variable_count = (
            whole_number("scenarios", scenarios),
            len(stages.first),
        )
        self._naming = Naming(decided, np.arange(len(stages.first)))
        self._restated: dict[int, tuple[Stages, Indices]] = {}
        self._programs: dict[int, LinearProgram] = {}
        if not len(stages.second):
            raise ValueError("every variable is in `first`, so nothing can respond to the values")
        for place in np.intersect1d(stages.uncertain_lines(), stages.first)[:1]:
            raise ValueError(f"{lines[place]} is decided first, so its bound cannot be uncertain")
        self._require_size(self.scenarios)
        problem, costs = self._program(1).bind(), torch.tensor(self._over(1).costs)
        if (found := problem.unbounded_rows(problem.lift(costs[None])))[0]:
            raise ValueError(
                f"the plan is unbounded: {found[1]}. Check its cost, or give it a bound"
            )

    @property
    def accepts(self) -> dict[str, Given]:
        """The names that `given` may have: those that you listed, and `available`."""
        shapes = self._stages.inputs.shapes.items()
        own = {name: Given(shape, "bound") for name, shape in shapes if name != SCENARIOS}
        return {"available": Given((self.dim,), "flag")} | own

    def own_value(self, name: str) -> Tensor:
        """Return the value that the model holds for a name in `given`."""
        inputs = self._stages.inputs
        return inputs.default(name) if name in inputs.shapes else super().own_value(name)

    def prepare(self, /, **given: Tensor) -> dict[str, Any]:
        """Keep the values that change the model. Lifting deals with `available`."""
        return {name: each for name, each in given.items() if name in self._stages.inputs.shapes}

    def _plan(self, scenarios: Tensor, keywords: Keywords) -> Tensor:
        return self._over_scenarios(scenarios, keywords, self._variable_count)

    def _expected(self, scenarios: Tensor, keywords: Keywords) -> Tensor:
        costs = scenarios.new_tensor(self._over(scenarios.shape[-1]).costs)
        return self._over_scenarios(scenarios, keywords, len(costs)) @ costs

    def _realise(self, decisions: Tensor, true: Tensor, keywords: Keywords) -> Tensor:
        try:
            variables = self._solved(
                0, {**keywords, SCENARIOS: true, FIRST: decisions}, len(self._stages.second)
            )
        except InfeasibleError as error:
            values = self._shown(true[error.rows[0]])
            cause = f"after its decision, no second stage meets {values}: {error.cause}"
            raise InfeasibleError(error.rows, f"{cause}. {_SHORTAGE}") from None
        own = decisions.cpu().numpy() @ self._stages.costs[self._stages.first]
        return (torch.from_numpy(own) + variables @ torch.tensor(self._over(0).costs)).to(
            true.device
        )

    def _over_scenarios(self, scenarios: Tensor, keywords: Keywords, wanted: int) -> Tensor:
        try:
            values = {**keywords, SCENARIOS: scenarios}
            return self._solved(scenarios.shape[-1], values, wanted).to(scenarios.device)
        except InfeasibleError as error:
            rows, cause = error.rows, "no one first stage allows a second stage in every scenario"
        alone = scenarios[rows[0]].T[..., None]
        own = {
            name: each[rows[0]].expand(len(alone), *each.shape[1:])
            for name, each in keywords.items()
        }
        try:
            self._solved(1, own | {SCENARIOS: alone}, 1)
        except InfeasibleError as error:
            shown = self._shown(alone[error.rows[0], :, 0])
            cause = f"no decision meets scenario {error.rows[0]} {shown}: {error.cause}"
        raise InfeasibleError(rows, f"{cause}. {_SHORTAGE}")

    def _solved(self, count: int, values: Mapping[str, Tensor], wanted: int) -> Tensor:
        """The first `wanted` variables. Hard rows go to a `LinearProgram`, which checks them."""
        stages, arrays = self._over(count), {n: as_array(each) for n, each in values.items()}
        costs = replace(stages, costs=self._sign * stages.costs).untied_costs()
        found = stages.solved_warm(costs, arrays, wanted)
        if len(rows := np.flatnonzero(np.isnan(found[:, 0]))):
            lifted = torch.tensor(costs).expand(len(rows), -1)
            try:
                problem = self._program(count).bind({n: v[rows] for n, v in arrays.items()}, lifted)
            except InfeasibleError as error:
                raise InfeasibleError(rows[error.rows], error.cause) from None
            found[rows] = problem.minimize(lifted)[:, :wanted].numpy()
        return torch.from_numpy(found)

    def _over(self, count: int) -> Stages:
        """The model over this many scenarios, or with 0 its second stage alone."""
        if count not in self._restated:
            self._require_size(count)
            if count:
                self._restated[count] = self._stages.over_scenarios(count)
            else:
                problem = self._program(1).bind()
                nominal = problem.minimize(problem.lift(torch.tensor(self._over(1).costs)))
                self._restated[0] = self._stages.after(nominal[: self._variable_count].numpy())
        return self._restated[count][0]

    def _program(self, count: int) -> LinearProgram:
        if count not in self._programs:
            stages, lines, naming = self._over(count), self._restated[count][1], None
            if count < 2:  # Only these explain their faults, and only a file names its rows.
                names = [self._lines[line] for line in lines if line < len(self._lines)]
                size = len(stages.costs)
                naming = Naming(_distinct(names[:size]), np.arange(size), names[size:])
            self._programs[count] = LinearProgram._of(
                stages.polytope, self.maximize, naming, None, stages.inputs
            )
        return self._programs[count]

    def _require_size(self, count: int) -> None:
        if (size := len(self._stages.first) + count * len(self._stages.second)) > MOST_VARIABLES:
            raise ValueError(
                f"{count:,} scenarios would make a program of {size:,} variables, and the limit "
                f"is {MOST_VARIABLES:,}; use fewer scenarios"
            )

    def _shown(self, values: Tensor) -> str:
        names = self.item_names or [f"item {place}" for place in range(self.dim)]
        return f"({some([f'{n} = {v:g}' for n, v in zip(names, values.tolist(), strict=True)], 8)})"

    def _reordered(self, order: Sequence[int]) -> Self:
        inputs, plan = self._stages.inputs, copy.copy(self)
        columns = [*order, *range(self.dim, len(inputs.defaults))]
        moved = Inputs(
            inputs.shapes, inputs.defaults[columns], inputs.matrix[:, columns], inputs.offsets
        )
        plan._stages, plan._restated, plan._programs = replace(self._stages, inputs=moved), {}, {}
        plan.item_names = self.item_names and [self.item_names[place] for place in order]
        return plan

    def _arguments(self) -> dict[str, Any]:
        assert self._naming is not None
        own = {"decided": self._naming.shapes, "lines": self._lines, "items": self.item_names}
        return own | {"stages": self._stages.stored(), "scenarios": self.scenarios}

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any], maximize: bool) -> Self:
        plan = cls.__new__(cls)
        arguments = {**arguments, "stages": Stages.from_stored(arguments["stages"])}
        plan._prepare(**arguments, maximize=maximize)
        return plan


def _distinct(names: list[str]) -> dict[str, tuple[int, ...]]:
    """cvxpy's own variables all have one name."""
    is_unique = len(set(names)) == len(names)
    return {name if is_unique else f"{name} ({place})": () for place, name in enumerate(names)}
