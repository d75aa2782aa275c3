"""Linear programs from MPS and LP files."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from cilo_torch.oracles._cost_map import selecting
from cilo_torch.oracles._formats.reading import Model, read_model
from cilo_torch.oracles._linear_program import LinearProgram
from cilo_torch.oracles._naming import Naming

# Pyomo, PuLP, and Gurobi and OR-Tools add these fixed variables to carry a constant.
_CONSTANTS = ("ONE_VAR_CONSTANT", "__dummy", "Constant")


def from_file(
    path: str | Path, predicted: str | Sequence[str] | None = None, *, skip_helpers: bool = False
) -> LinearProgram:
    """The problem in an .mps or .lp file, with its sense, ranges, bounds and integers.

    Args:
        path: The file, which may be gzipped as .mps.gz or .lp.gz.
        predicted: The variables whose costs are predicted, by name or by a pattern such as "x_*"
            or "ship[*]", in the costs' order. The others keep the file's coefficients as known
            costs. By default all are predicted, in the order that the file first names them.
        skip_helpers: Predict no cost for the variables that a modelling tool adds to carry a
            constant or a range, such as Pyomo's ONE_VAR_CONSTANT.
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
        cost_map = selecting(chosen, len(known))
        oracle = LinearProgram._of(polytope, model.maximize, naming, model.rows.__getitem__)
        oracle._set_objective(cost_map, known)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return oracle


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


def _matching(patterns: Sequence[str], names: list[str], path: Path) -> list[int]:
    places = {name: place for place, name in enumerate(names)}
    chosen: list[int] = []
    for pattern in patterns:
        found = [pattern] if pattern in places else _matches(pattern, names)
        if not found:
            raise ValueError(f"{path} has no variable {pattern!r}; it has {', '.join(names)[:500]}")
        chosen += map(places.__getitem__, found)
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
