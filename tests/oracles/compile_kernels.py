"""Builds every fused kernel for two GPUs, with none present, and prints each one's target."""

import gc
import re


def main():
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from cilo_torch.oracles._solvers.knapsack import triton_kernel as knapsack
    from cilo_torch.oracles._solvers.lp import triton_kernel as simplex
    from cilo_torch.oracles._solvers.paths import triton_grid as grid
    from cilo_torch.oracles._solvers.paths import triton_kernel as paths

    graph = "*fp64 *i64 *i64 *i64 *i64 *i64 *i64 *i64"
    largest = simplex.warps_for(128 * 128)
    tables = "*fp64 *fp64 *fp64 *i1 *fp64 *i64 *fp64 *fp64 *fp64"
    builds = [
        (paths.acyclic_paths, f"*fp32 *fp32 {graph} *i64", (False, False, paths.LANES), 1),
        (paths.acyclic_paths, f"*fp64 *fp64 {graph} *i1", (True, True, paths.LANES), 1),
        (grid.grid_paths, "*fp32 *fp32 *i8", (4, 8), 1),
        (grid.grid_paths, "*fp64 *fp64 *i8", (1, 1024), 8),
        (knapsack.knapsacks, "*fp32 *fp32 *i8 *i64 *i64", (4096,), 16),
        (simplex.simplex_rows, tables, (128, 128, 512), largest),
    ]  # fmt: skip
    for kernel, pointers, constants, warps in builds:
        names, types = kernel.arg_names, pointers.split()
        types += ["i32"] * (len(names) - len(types) - len(constants))
        signature = dict(zip(names, types + ["constexpr"] * len(constants), strict=True))
        values = dict(zip(names[len(types) :], constants, strict=True))
        for chip in (80, 90):
            source, target = ASTSource(kernel, signature, values), GPUTarget("cuda", chip, 32)
            built = triton.compile(source, target=target, options={"num_warps": warps})
            assert built.asm["cubin"]
            assert built.metadata.shared <= 48 * 1024
            print(kernel.__name__, re.search(r"\.target (\w+)", built.asm["ptx"])[1])


if __name__ == "__main__":
    gc.disable()  # It would only slow the imports.
    main()
