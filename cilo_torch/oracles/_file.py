"""Linear programs from MPS and LP files."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy import sparse

from cilo_torch.oracles._base import Oracle
from cilo_torch.oracles._linear_program import LinearProgram
from cilo_torch.oracles._lp.polytope import Polytope
from cilo_torch.oracles._naming import Naming

# Two ways for an MPS file to maximise that HiGHS misses. PuLP writes the second.
_MAXIMIZE = re.compile(r"^(OBJSENSE\s+|\*SENSE:)MAX", re.IGNORECASE | re.MULTILINE)


def from_file(path: str | Path, predicted: str | Sequence[str] | None = None) -> LinearProgram:
    """The problem in an .mps or .lp file, with its sense, ranges, bounds and integers.

    Args:
        path: The file.
        predicted: The variables whose costs are predicted, by name or by a pattern such as "x_*",
            in the costs' order. The others keep the file's coefficients as known costs. By default
            all are predicted, in the order that the file first names them.
    """
    path = Path(path)
    program, maximize = _read(path)
    names, count = list(program.col_names_), program.num_col_
    columns = program.a_matrix_
    kinds = np.array([int(kind) for kind in program.integrality_] or [0] * count)
    for index in np.flatnonzero(kinds > 1):
        raise ValueError(f"{path}: {names[index]} is semi-continuous, which is not supported")
    polytope = Polytope(
        sparse.csc_array(
            (columns.value_, columns.index_, columns.start_), (program.num_row_, count), np.float64
        ).tocsr(),
        np.array(program.row_lower_),
        np.array(program.row_upper_),
        np.array(program.col_lower_),
        np.array(program.col_upper_),
        kinds == 1,
    )
    chosen = list(range(count)) if predicted is None else _matching(predicted, names, path)
    known = np.array(program.col_cost_)
    known[chosen] = 0
    if program.offset_:
        polytope, known = polytope.with_constant(), np.append(known, program.offset_)

    naming = Naming(dict.fromkeys(names, ()), np.arange(count))
    try:
        oracle = LinearProgram._of(polytope, maximize, naming, list(program.row_names_).__getitem__)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    cost_map = None
    if chosen != list(range(len(known))):
        cost_map = np.zeros((len(known), len(chosen)))
        cost_map[chosen, range(len(chosen))] = 1
    oracle._set_objective(cost_map, known)
    return oracle


def predicted_names(oracle: Oracle) -> list[str] | None:
    """The variable that each cost belongs to, where each has a name of its own, as in a file."""
    naming, cost_map = oracle._naming, oracle._cost_map
    if naming is None or any(naming.shapes.values()):
        return None
    if cost_map is not None and (np.count_nonzero(cost_map, axis=0) != 1).any():
        return None
    places = range(oracle.dim) if cost_map is None else np.abs(cost_map).argmax(0)
    names = dict(zip(naming.places, naming.shapes, strict=True))
    return [names[place] for place in places] if all(place in names for place in places) else None


def reorder_costs(oracle: Oracle, order: list[int]) -> None:
    if order != sorted(order):
        cost_map = np.eye(oracle.dim) if oracle._cost_map is None else oracle._cost_map
        oracle._set_objective(cost_map[:, order], oracle._known_costs)


def _read(path: Path) -> tuple[Any, bool]:
    import highspy

    if path.suffix.lower() not in (".lp", ".mps"):
        raise ValueError(f"{path} must be named .lp or .mps, which says its format")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    highs, complaints = highspy.Highs(), []
    highs.setOptionValue("log_to_console", False)
    highs.setOptionValue("small_matrix_value", 1e-12)
    highs.cbLogging.subscribe(lambda event: complaints.append(event.message.strip()))
    # HiGHS takes a byte-order mark for part of the first word, and then misreads the sense.
    with TemporaryDirectory() as folder:
        clean = Path(folder) / f"problem{path.suffix.lower()}"
        clean.write_text(text, encoding="utf-8")
        status = highs.readModel(str(clean))
    program = highs.getLp()
    causes = [line for line in complaints if line.startswith(("ERROR", "WARNING"))]
    # What HiGHS ignores, such as an entry in an unknown row, would change the problem.
    ignored = any("ignored" in line for line in causes)
    if status == highspy.HighsStatus.kError or not program.num_col_ or ignored:
        cause = "; ".join(causes).replace(str(clean), path.name) or "it names no variables"
        raise ValueError(f"cannot read {path} as {path.suffix[1:].upper()}: {cause}")
    if highs.getModel().hessian_.dim_:
        raise ValueError(f"{path} has a quadratic objective; write it with from_cvxpy instead")
    return program, program.sense_ == highspy.ObjSense.kMaximize or bool(_MAXIMIZE.search(text))


def _matching(patterns: str | Sequence[str], names: list[str], path: Path) -> list[int]:
    places = {name: place for place, name in enumerate(names)}
    chosen: list[int] = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if pattern in places:
            chosen.append(places[pattern])
        elif found := [place for name, place in places.items() if fnmatchcase(name, pattern)]:
            chosen += found
        else:
            raise ValueError(f"{path} has no variable {pattern!r}; it has {', '.join(names)[:500]}")
    if not chosen:
        raise ValueError("`predicted` must name at least one variable")
    return list(dict.fromkeys(chosen))
