"""An oracle as one operation in a graph from `torch.export`, `torch.compile` or tracing.

The operation holds a built-in oracle's whole description, so a saved graph runs in any process that
has imported `cilo_torch.oracles`. An oracle that runs your own code is only referred to.
"""

import base64
import io
import uuid
import weakref
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from cilo_torch._autograd import may_be_exporting
from cilo_torch.oracles._contract.description import describe, from_description
from cilo_torch.oracles._contract.problem import GivenValues, Problem

if TYPE_CHECKING:
    from cilo_torch.oracles._contract.oracle import Oracle

_REFERENCE = "your own "
_own_oracles: "weakref.WeakValueDictionary[str, Oracle]" = weakref.WeakValueDictionary()

torch.library.define(
    "cilo_torch::solve",
    "(Tensor costs, Tensor[] given, str names, str oracle, bool variables, int width) -> Tensor",
)
# `Problem.minimize` under `torch.compile`. The rows' data comes prepared, so it needs no checks.
torch.library.define(
    "cilo_torch::minimize",
    "(Tensor costs, Tensor?[] tensors, SymInt[] numbers, str names, str oracle) -> Tensor",
)


def solve_in_graph(
    oracle: "Oracle", costs: Tensor, given: GivenValues, variables: bool = False
) -> Tensor:
    """The lifted decisions, or else the problem's own variables, in at least float32."""
    if isinstance(given, Problem) and given.varies:
        raise TypeError(
            "in an exported or traced model, given must be a dict of tensors, not a Problem from "
            "oracle.bind"
        )
    values = {} if given is None or isinstance(given, Problem) else given
    lifted = oracle.dim if oracle._known_costs is None else oracle.dim + 1
    width = oracle._variable_count if variables else lifted
    tensors = [v.detach() if isinstance(v, Tensor) else _constant(v) for v in values.values()]
    # The compiler checks the reference before each run, so another oracle gets another graph.
    is_saved = may_be_exporting() or not torch.compiler.is_dynamo_compiling()
    text = _as_text(oracle._reference) if is_saved else oracle._reference
    solve = torch.ops.cilo_torch.solve
    return solve(costs.detach(), tensors, "\n".join(values), text, variables, width)


def _constant(values: Any) -> Tensor:
    return torch.tensor(np.asarray(values))


def reference_to(oracle: "Oracle") -> str:
    """A name by which a graph finds this oracle, for as long as it exists."""
    reference = f"{_REFERENCE}{type(oracle).__name__} {uuid.uuid4().hex}"
    _own_oracles[reference] = oracle
    return reference


def can_compile(given: GivenValues) -> bool:
    return given is None or (
        isinstance(given, Mapping) and all(isinstance(each, Tensor) for each in given.values())
    )


def _as_text(reference: str) -> str:
    # In a new thread, the description's tensors are neither traced nor faked.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_written, reference).result()


def _written(reference: str) -> str:
    description, file = describe(_own_oracles[reference]), io.BytesIO()
    if description["arguments"] is None:
        return reference
    torch.save(description, file)
    return base64.b64encode(file.getvalue()).decode()


# This is `torch.compiler.assume_constant_result`, which would import the compiler.
_as_text._dynamo_marked_constant = True  # type: ignore[attr-defined]


@lru_cache(32)
def _rebuilt(text: str) -> "Oracle":
    return from_description(torch.load(io.BytesIO(base64.b64decode(text)), weights_only=True))


@torch.library.impl("cilo_torch::solve", "CompositeExplicitAutograd")
def _solve(
    costs: Tensor, given: list[Tensor], names: str, text: str, variables: bool, width: int
) -> Tensor:
    oracle = _own_oracles.get(text) if text.startswith(_REFERENCE) else _rebuilt(text)
    if oracle is None:
        raise ValueError(
            f"this graph calls {text.rpartition(' ')[0]}, whose code cannot be saved with the "
            "graph. The graph runs only in the process that made it, while that oracle exists"
        )
    problem, lifted = oracle._ready(costs, dict(zip(names.splitlines(), given, strict=True)))
    answer = problem.variables(lifted) if variables else problem.minimize(lifted)
    return answer.to(_dtype(costs)).contiguous()


@torch.library.register_fake("cilo_torch::solve")
def _shape(costs: Tensor, *arguments: Any) -> Tensor:
    return costs.new_empty((*costs.shape[:-1], arguments[-1]), dtype=_dtype(costs))


def _minimize(
    costs: Tensor, tensors: list[Tensor | None], numbers: list[int], names: str, reference: str
) -> Tensor:
    problem = Problem(_own_oracles[reference])
    problem._keywords = dict(zip(names.splitlines(), [*tensors, *numbers], strict=True))
    problem.shape = next(((len(each),) for each in tensors if each is not None), None)
    rows = costs.unflatten(0, (-1, *problem.shape)) if problem.shape else costs
    return problem.minimize(rows).reshape(costs.shape).contiguous()


torch.library.impl("cilo_torch::minimize", "CompositeExplicitAutograd", _minimize)


@torch.library.register_fake("cilo_torch::minimize")
def _same_shape(costs: Tensor, *_: Any) -> Tensor:
    return costs.new_empty(costs.shape)


def _dtype(costs: Tensor) -> torch.dtype:
    return torch.float64 if costs.dtype == torch.float64 else torch.float32
