import gc
import os
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

# With no GPU, Triton's interpreter runs the fused kernels. It reads this when it is imported.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

collect_ignore_glob = [] if find_spec("pyepo") else ["cilo_torch/oracles/_adapters/pyepo*.py"]


def pytest_configure():
    # At the usual threshold of 700, the collector runs all through imports and compilation.
    gc.set_threshold(50_000)


def pytest_collection_finish():
    """Each new Trainer would read every installed package's metadata again, to look for plugins."""
    if registry := sys.modules.get("lightning.fabric.utilities.registry"):
        registry.entry_points = cache(registry.entry_points)


def pytest_unconfigure():
    gc.unfreeze()  # Or Triton reports its objects as leaks when Python exits.


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True, scope="module")
def _earlier_objects_hidden_from_the_collector():
    """torch.compile collects garbage on each call, which takes a second on all of them."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _seeded_on_one_thread():
    # `torch.manual_seed` records a stack trace for each kind of device that has not started.
    (torch if torch.cuda.is_available() else torch.default_generator).manual_seed(0)
    torch.set_num_threads(1)


@pytest.fixture
def prices():
    path = Path(__file__).parents[1] / "shared/data/semo_electricity_prices.csv"
    if not path.exists():
        pytest.skip("the electricity prices are not beside the checkout")
    return path
