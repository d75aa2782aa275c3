"""Linear programs from MPS and LP files."""

import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path

import numpy as np

from cilo_torch.oracles._adapters.formats.reading import Model, read_model
from cilo_torch.oracles._contract.cost_map import selecting
from cilo_torch.oracles._contract.naming import Naming
from cilo_torch.oracles._problems.linear_program import LinearProgram
from cilo_torch.oracles._solvers.lp.inputs import Inputs
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector, with_infinities

# Pyomo, PuLP, and Gurobi and OR-Tools add these fixed variables to carry a constant.
_CONSTANTS = ("ONE_VAR_CONSTANT", "__dummy", "Constant")
_SIDES = ("lower", "upper")


def from_file(
    path: str | Path,
    predicted: str | Sequence[str] | None = None,
    *,
    given: str | Sequence[str] = (),
    skip_helpers: bool = False,
) -> LinearProgram:
    """Make an oracle from a linear or integer program in an LP or MPS file.

    The file says whether to minimise or maximise, and gives the constraints, ranges, bounds and
    integer variables. The oracle's `variables` method returns a solution under the file's names.

    Ranges and lazy constraints bind like any other constraint, and a constant in the objective
    counts, though PuLP does not write its constant. Of several `N` rows in an MPS file, the first
    is the objective unless `OBJNAME` names another. A name that is unknown or a coefficient that is
    given twice is an error, since reading on would change the problem. So are quadratic terms, SOS,
    indicator and general constraints, semi-continuous variables and several objectives.

    Args:
        path: The `.lp` or `.mps` file. It may be gzipped, as `.lp.gz` or `.mps.gz`.
        predicted: The variables whose costs are predicted, in the order of the costs. Each entry is
            a name or a pattern, such as `"x_*"` or `"ship[*]"`. Other variables keep the costs that
            the file gives them. With None, all are predicted, in the order in which the file first
            names them.
        given: The numbers that may differ from row to row, by name or pattern. A constraint's name
            stands for its right-hand side. Add `.lower` or `.upper` for a variable's bound, as in
            `"stock_0.lower"` or `"output_*.upper"`, or for one side of a constraint that has a
            range. Each match becomes a name in the oracle's `given` dict, with one number for each
            row.
        skip_helpers: Whether to predict no cost for the helper variables that a modelling tool adds
            to carry a constant or a range, such as Pyomo's `ONE_VAR_CONSTANT`.

    Examples:
        The price of gas is predicted, while coal always costs 3:

        >>> import pathlib, tempfile, torch
        >>> from cilo_torch.oracles import from_file
        >>> text = '''Minimize
        ...  cost: 2 gas + 3 coal
        ... Subject To
        ...  demand: gas + coal = 10
        ... End'''
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "power.lp")
        ...     _ = path.write_text(text)
        ...     oracle = from_file(path, predicted="gas", given="demand")
        >>> oracle.variables(torch.tensor([5.0]), given={"demand": 7})
        {'gas': tensor(0.), 'coal': tensor(7.)}
    """
    path = Path(path)
    model = read_model(path)
    names, polytope, helpers = model.variables, model.polytope, _helper_costs(model)
    patterns = [predicted] if isinstance(predicted, str) else predicted
    chosen = list(range(len(names))) if patterns is None else _matching(patterns, names, path)
    chosen = [place for place in chosen if not (skip_helpers and place in helpers)]
    if not chosen:
        raise ValueError("`predicted` must name at least one variable")
    known = model.costs.copy()
    known[chosen] = 0
    if model.constant:
        polytope, known = polytope.with_constant(), np.append(known, model.constant)

    in_file_order = patterns is None or len(patterns) < len(chosen)
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(names, ())
    naming = Naming(shapes, np.arange(len(names)), model.rows, helpers, in_file_order)
    try:
        inputs = _inputs([given] if isinstance(given, str) else given, model, polytope)
        cost_map = selecting(chosen, len(known))
        oracle = LinearProgram._of(polytope, model.maximize, naming, None, inputs)
        oracle._set_objective(cost_map, known)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return oracle


def staged_file(
    path: str | Path, first: Sequence[str], uncertain: Sequence[str], given: Sequence[str]
) -> tuple[LinearProgram, list[int], list[str]]:
    """The file with all its costs known, the places of `first`, and the names of `uncertain`."""
    model = read_model(path := Path(path))
    polytope, costs = model.polytope, model.costs
    if model.constant:
        polytope, costs = polytope.with_constant(), np.append(costs, model.constant)
    naming = Naming(dict.fromkeys(model.variables, ()), np.arange(len(model.variables)), model.rows)
    try:
        unknown = _inputs(uncertain, model, polytope, "uncertain")
        inputs = _inputs([*uncertain, *given], model, polytope)
        program = LinearProgram._of(polytope, model.maximize, naming, None, inputs)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    program._set_objective(None, costs)
    return program, _matching(first, model.variables, path), [*(unknown.shapes if unknown else ())]


def _helper_costs(model: Model) -> dict[int, float]:
    # Gurobi writes a range as an equality with a slack variable, which it names after the row.
    slacks = {f"Rg{row}" for row in model.rows}
    fixed = model.polytope.lower == model.polytope.upper
    return {
        place: float(model.costs[place])
        for place, name in enumerate(model.variables)
        if (name in slacks and not model.costs[place])
        # In MPS, Pyomo fixes its variable by a row.
        or (name in _CONSTANTS and (fixed[place] or f"c_e_{name}" in model.rows))
    }


def _inputs(
    patterns: Sequence[str], model: Model, polytope: Polytope, role: str = "given"
) -> Inputs | None:
    lower, upper = map(with_infinities, polytope.line_bounds())
    rows = {name: len(polytope.lower) + row for row, name in enumerate(model.rows)}
    # Pyomo writes the constraint "demand" as "c_l_demand_".
    plain_rows = {re.sub(r"^c_[elu]_(.*)_$", r"\1", name): row for name, row in rows.items()}
    variables = {name: place for place, name in enumerate(model.variables)}
    named: dict[str, list[int]] = {}
    for pattern in patterns:
        stem, _, side = pattern.rpartition(".")
        if pattern not in rows and side in _SIDES:
            lines = _lines(stem, variables) or _lines(stem, rows) or _lines(stem, plain_rows)
            found = {
                f"{name}.{side}": [line + len(lower) * _SIDES.index(side)]
                for name, line in lines.items()
            }
        else:
            lines = _lines(pattern, rows) or _lines(pattern, plain_rows)
            found = {name: _right_side(name, line, lower, upper) for name, line in lines.items()}
        if not found:
            raise ValueError(
                f"`{role}` has {pattern!r}, which names no constraint, and no bound such as "
                f"'{model.variables[0]}.upper'. The constraints are {', '.join(rows)[:500]}"
            )
        named |= found
    for end, uses in Counter(chain(*named.values())).most_common(1):
        if uses > 1:
            both = " and ".join(name for name, ends in named.items() if end in ends)
            raise ValueError(f"`given` has {both}, which set the same limit; keep only one of them")
    settings = {name: ((), np.array(ends)[:, None]) for name, ends in named.items()}
    return Inputs.setting(polytope, settings) if named else None  # type: ignore[arg-type]


def _lines(pattern: str, lines: dict[str, int]) -> dict[str, int]:
    found = [pattern] if pattern in lines else _matches(pattern, list(lines))
    return {name: lines[name] for name in found}


def _right_side(name: str, line: int, lower: Vector, upper: Vector) -> list[int]:
    ends = [
        line + side * len(lower)
        for side, end in enumerate((lower, upper))
        if np.isfinite(end[line])
    ]
    if len(ends) != 1 and lower[line] != upper[line]:
        raise ValueError(
            f"the constraint {name} has {'a range' if ends else 'no limit'}, so `given` must say "
            f"which side it sets: '{name}.lower' or '{name}.upper'"
        )
    return ends


def _matching(patterns: Sequence[str], names: list[str], path: Path) -> list[int]:
    places = {name: place for place, name in enumerate(names)}
    chosen: list[int] = []
    for pattern in patterns:
        if not (found := _lines(pattern, places)):
            raise ValueError(f"{path} has no variable {pattern!r}; it has {', '.join(names)[:500]}")
        chosen += found.values()
    return list(dict.fromkeys(chosen))


def _matches(pattern: str, names: list[str]) -> list[str]:
    """Brackets are a set of characters, or else an index, which tools write in several ways."""
    indexed = _with_underscores(pattern)
    return (
        [name for name in names if fnmatchcase(name, pattern)]
        or [name for name in names if fnmatchcase(name, pattern.replace("[", "[[]"))]
        or [name for name in names if fnmatchcase(_with_underscores(name), indexed)]
        or [name for name in names if name.startswith((f"{pattern}[", f"{pattern}("))]
    )


def _with_underscores(name: str) -> str:
    return re.sub(r"[\[(,] ?", "_", re.sub(r"[\])]", "", name))
