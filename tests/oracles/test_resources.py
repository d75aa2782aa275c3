"""Size limits, the solver's threads, and the cache of compiled kernels."""

import os
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import highspy
import numpy as np
import pytest
import torch
from scipy import sparse

from cilo_torch import _kernel, online, oracles


def huge(*shape):
    return np.broadcast_to(1.0, shape)


TOO_LARGE = {
    "box": lambda: oracles.Box(0, 1, dim=10**10),
    "box-bounds": lambda: oracles.Box(0, huge(2 * 10**8)),
    "simplex": lambda: oracles.Simplex(10**10),
    "top-k": lambda: oracles.TopK(10**10, 1, maximize=True),
    "assignment": lambda: oracles.Assignment(10**5),
    "grid": lambda: oracles.GridShortestPath(10**5, 10**5),
    "graph": lambda: oracles.ShortestPath(huge(10**8, 2), 0, 1),
    "knapsack": lambda: oracles.Knapsack(huge(10**9), 1, maximize=True),
    "function": lambda: oracles.from_function(np.sign, 10**10),
    "lp-dense": lambda: oracles.LinearProgram(huge(10**5, 10**5), huge(10**5)),
    "lp-sparse": lambda: oracles.LinearProgram(sparse.coo_array((1, 10**10)), [1]),
    "lp-rows": lambda: oracles.LinearProgram(sparse.coo_array((10**9, 1)), huge(10**9)),
    "tour": lambda: oracles.TravellingSalesman(501),
    "explorer": lambda: online.Explorer(oracles.Simplex(2001)),
    "cost-map": lambda: oracles.Simplex(10**5).with_objective(cost_map=huge(10**5, 10**5)),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_size_past_the_limit_is_refused_before_memory_is_taken(name):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="the limit is"):
            TOO_LARGE[name]()
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("users_first", [False, True])
def test_a_users_own_highs_keeps_its_number_of_threads(users_first):
    def ours():
        assert oracles.LinearProgram([[1, 2]], [4]).value(-torch.ones(2)) == -4
        with pytest.raises(ValueError, match="A_ub row 0, A_ub row 1"):
            oracles.LinearProgram([[1, 1], [-1, -1]], [1, -2])
        price, weight, w = cp.Parameter(), cp.Parameter(name="weight", value=2.0), cp.Variable()
        problem = cp.Problem(cp.Minimize(price * w), [w >= 0, weight * w <= 4])
        assert oracles.from_cvxpy(problem, price, given=[weight]).value(-torch.ones(1)) == -2

    def users():
        own = highspy.Highs()
        own.setOptionValue("threads", os.cpu_count() + 1)
        own.maximize(own.addVariable(0, 4))
        assert own.getObjectiveValue() == 4

    with ThreadPoolExecutor(1) as thread:  # A new one, on which HiGHS has not yet run.
        for call in (users, ours) if users_first else (ours, users):
            thread.submit(call).result()


@pytest.fixture
def tools(tmp_path):
    """The decorators alone, so that the processes need not import torch."""
    source = open(_kernel.__file__).read().replace("import torch\n", "")  # noqa: SIM115
    (tmp_path / "tools.py").write_text(
        source.replace("from torch import Tensor", "Tensor = object")
    )


@pytest.mark.usefixtures("tools")
@pytest.mark.parametrize("variable", [False, True], ids=["package", "NUMBA_CACHE_DIR"])
def test_a_read_only_cache_is_used(variable, tmp_path):
    # The permissions bind root only once it has given up this capability.
    bound = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    if bound and not (shutil.which("setpriv") and subprocess.call([*bound, "true"]) == 0):
        pytest.skip("nothing is read-only for root")
    (tmp_path / "main.py").write_text(
        "from tools import kernel\n@kernel\ndef twice(x):\n    return 2 * x\n"
    )
    (home := tmp_path / "home").mkdir()
    env = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
    env["NUMBA_CACHE_DIR"] = str(tmp_path / "cache") * variable

    def run(calls):
        code = f"from main import twice; print({calls}, len(twice.stats.cache_hits))"
        command = [*bound, sys.executable, "-c", code]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split()

    assert run("twice(1)") == ["2", "0"]
    for folder in tmp_path.glob("**/"):
        folder.chmod(0o755 if variable and folder == home else 0o555)
    # The call with a float is not in the cache, so it is compiled.
    assert run("twice(1), twice(1.5)") == ["2", "3.0", "1"]


@pytest.mark.usefixtures("tools")
def test_a_kernel_is_compiled_again_when_only_its_helper_changes(tmp_path):
    (tmp_path / "main.py").write_text(
        "from tools import kernel\nfrom helper import part\n"
        "@kernel\ndef whole():\n    return part()\n"
    )
    for answer in ("1", "22"):
        (tmp_path / "helper.py").write_text(
            f"from tools import inlined\n@inlined\ndef part():\n    return {answer}\n"
        )
        command = [sys.executable, "-c", "import main; print(main.whole())"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == answer
        assert list(tmp_path.rglob("*.nbc"))
