"""Reading a model file through HiGHS."""

import gzip
import io
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy import sparse

from cilo_torch.oracles._adapters.formats.lp import restate_lp
from cilo_torch.oracles._adapters.formats.mps import restate_mps
from cilo_torch.oracles._adapters.formats.restated import LineError, Restated
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector

MOST_BYTES = 100_000_000
_RESTATERS = {".lp": restate_lp, ".mps": restate_mps}


@dataclass(frozen=True)
class Model:
    """A file's problem, with the file's own names for the polytope's variables and rows."""

    polytope: Polytope
    costs: Vector
    constant: float
    maximize: bool
    variables: list[str]
    rows: list[str]


def read_model(path: Path) -> Model:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in _RESTATERS:
        raise ValueError(
            f"cannot tell the format of {path}: its name must end in .lp or .mps, with .gz added "
            "if it is gzipped"
        )
    text = _read_text(path)
    try:
        restated = _RESTATERS[suffix](text)
        return _model(_parse(restated, suffix), restated)
    except ValueError as error:
        raise ValueError(f"cannot read {path} as {suffix[1:].upper()}: {error}") from None


def _read_text(path: Path) -> str:
    too_large = ValueError(f"{path} holds more than the limit of {MOST_BYTES:,} bytes for a model")
    if path.stat().st_size > MOST_BYTES:
        raise too_large
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is not gzipped, or is damaged or cut short: {error}") from None
    if len(content) > MOST_BYTES:
        raise too_large
    if b"\0" in content:
        raise ValueError(f"{path} is not UTF-8 text")
    # Names that differ only in bytes of another encoding must stay different.
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "surrogateescape").read()


def _parse(restated: Restated, suffix: str) -> Any:
    import highspy

    if not restated.variables:
        raise ValueError("it names no variables")
    highs, log = highspy.Highs(), []
    highs.setOptionValue("log_to_console", False)
    highs.setOptionValue("small_matrix_value", 1e-12)
    highs.setOptionValue("large_matrix_value", np.inf)
    highs.setOptionValue("infinite_cost", np.inf)
    highs.cbLogging.subscribe(lambda event: log.append(event.message.strip()))
    with TemporaryDirectory() as folder:
        copy = Path(folder) / f"model{suffix}"
        copy.write_text(restated.text, encoding="utf-8")
        status = highs.readModel(str(copy))
    causes = [line for line in log if line.startswith(("ERROR", "WARNING"))]
    # What HiGHS ignores, such as a second entry for one coefficient, would change the problem.
    if status == highspy.HighsStatus.kError or any("ignored" in line for line in causes):
        # HiGHS's line numbers are those of the copy.
        cause = re.sub(r"(?s)\s+-->.*?\d+ \| +([^\n]*?) *\n.*", r", in '\1'", "; ".join(causes))
        raise ValueError(restated.in_own_names(cause).replace(str(copy), "the file"))
    return highs.getLp()


def _model(program: Any, restated: Restated) -> Model:
    own = list(restated.variables)
    names = [own[int(name[1:])] for name in program.col_names_]
    kinds = np.array([int(kind) for kind in program.integrality_] or [0] * len(names))
    for index in np.flatnonzero(kinds > 1):
        raise ValueError(f"{names[index]} is semi-continuous, which is not supported")
    bounds = np.array([program.col_lower_, program.col_upper_])
    binary = np.array([name in restated.binaries for name in names])
    integer = (kinds == 1) | [name in restated.integers for name in names]
    lower = np.where(binary, bounds[0].clip(min=0), bounds[0])
    upper = np.where(binary, bounds[1].clip(max=1), bounds[1])
    columns = program.a_matrix_
    matrix = sparse.csc_array(
        (columns.value_, columns.index_, columns.start_), (program.num_row_, len(names)), np.float64
    )
    limits = np.array(program.row_lower_), np.array(program.row_upper_)
    polytope = Polytope(matrix.tocsr(), *limits, lower, upper, integer)
    _refuse_mistyped_names(polytope, names, restated)
    rows = [restated.rows[int(name[1:])] for name in program.row_names_]
    return Model(
        polytope,
        np.array(program.col_cost_),
        program.offset_,
        restated.maximize,
        [*map(_printable, names)],
        [*map(_printable, rows)],
    )


def _refuse_mistyped_names(polytope: Polytope, names: list[str], restated: Restated) -> None:
    """A bound or type on an unknown name may be meant for a variable that goes without it."""
    if restated.writer in ("HiGHS", "OR-Tools"):  # They write unused variables in just this way.
        return
    stray = np.array([name in restated.strays for name in names])
    # In MPS, an integer without bounds is binary.
    default_upper = np.isinf(polytope.upper) | (polytope.integer & (polytope.upper == 1))
    is_set = np.stack([polytope.lower != 0, np.isfinite(polytope.upper), polytope.integer])
    is_default = np.stack([polytope.lower == 0, default_upper, ~polytope.integer])
    for index in np.flatnonzero(stray & is_set[is_default[:, ~stray].any(1)].any(0)):
        raise LineError(
            restated.strays[names[index]],
            f"{names[index]!r} has a bound or a type, but is in neither the objective nor a "
            "constraint. Correct the name, or give it a cost of 0 in the objective",
        )


def _printable(name: str) -> str:
    return name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
