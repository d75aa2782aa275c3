"""Compiling CPU kernels and running them over rows."""

import hashlib
import inspect
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor

Floats = NDArray[np.floating]
Indices = NDArray[np.int64]

# Waking a thread takes about as long as this many simple steps of a kernel.
_WORK_PER_THREAD = 400_000


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial kernel that releases the GIL.

    numba's own parallel mode would load a second OpenMP, change torch's thread count and kill
    forked workers.
    """
    # numba files its cache under this name, and notices changes only to the kernel's own file.
    function.__qualname__ += "_" + _digest_of_sources(Path(inspect.getfile(function)).parent)
    try:
        compiled: Any = numba.njit(nogil=True, cache=True, error_model="numpy")(function)
    except RuntimeError:  # No cache folder is writable.
        compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError, AttributeError):  # None is read-only, or numba is switched off.
        compiled._cache = _AlsoReadOnly(function, compiled._cache)
    return compiled


def _require_read_only(locator: Any) -> None:
    folder = locator.get_cache_path()
    if os.access(folder, os.W_OK) or not any(Path(folder).glob("*.nbi")):
        raise OSError(f"{folder} is not a read-only cache")


class _ReadOnlyFiles(CompileResultCacheImpl):
    # numba's first two places are NUMBA_CACHE_DIR and the package's own folder.
    _locator_classes = tuple(  # type: ignore[assignment]
        type(place.__name__, (place,), {"ensure_cache_path": _require_read_only})
        for place in CompileResultCacheImpl._locator_classes[:2]
    )


class _AlsoReadOnly(FunctionCache):
    """numba ignores a cache that it cannot write to, such as one built into a container image."""

    _impl_class = _ReadOnlyFiles

    def __init__(self, function: Callable[..., Any], writable: Any) -> None:
        super().__init__(function)
        self._writable = writable

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            if (found := super().load_overload(sig, target_context)) is not None:
                return found
        return self._writable.load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        self._writable.save_overload(sig, data)


@cache
def _digest_of_sources(folder: Path) -> str:
    """A kernel takes its parts and constants from its own folder, and its options from here."""
    sources = (path.read_bytes() for path in [Path(__file__), *sorted(folder.glob("*.py"))])
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a part of a kernel. Its sums may be reordered, the same way in every call."""
    return numba.njit(  # type: ignore[call-overload]
        error_model="numpy", forceinline=True, fastmath={"contract", "reassoc"}, _nrt=False
    )(function)


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """In a kernel, start loading the cache line of `array.flat[place]`, and do not wait for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        address = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [address, number(0), number(2), number(1)])  # Data, to be read.
        return context.get_dummy_value()

    return numba.void(array, place), generate


def over_rows(solve: Callable[[slice], object], rows: int, work_per_row: int) -> None:
    """Call `solve` on slices that cover the rows, on as many threads as torch uses."""
    threads = min(torch.get_num_threads(), rows, rows * work_per_row // _WORK_PER_THREAD)
    if threads <= 1:
        solve(slice(None))
        return
    first, *others = (
        slice(rows * part // threads, rows * (part + 1) // threads) for part in range(threads)
    )
    pending = [_pool(os.getpid()).submit(solve, part) for part in others]
    solve(first)
    for future in pending:
        future.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked worker inherits a pool but not its threads."""
    return ThreadPoolExecutor(os.cpu_count(), "cilo_torch")


def run_kernel(
    compiled: Callable[..., None],
    costs: Tensor,
    *constants: object,
    per_row: Sequence[Tensor] = (),
    work_per_entry: int = 1,
) -> Tensor:
    """Run `compiled(costs, decisions, *per_row, *constants)`, where `decisions` starts at zero."""
    array = costs.contiguous().numpy()
    decisions = torch.zeros(array.shape, dtype=costs.dtype, device="cpu")
    output = decisions.numpy()

    def solve(rows: slice) -> None:
        own = [values[rows].contiguous().numpy() for values in per_row]
        compiled(array[rows], output[rows], *own, *constants)

    over_rows(solve, len(array), work_per_entry * array.shape[1])
    return decisions
