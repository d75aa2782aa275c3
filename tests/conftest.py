from dataclasses import replace

import pytest

from tests import problems


@pytest.fixture(params=[False, True], ids=["min", "max"])
def maximize(request):
    return request.param


@pytest.fixture(params=problems.VARIED)
def problem(request, maximize):
    return problems.make(request.param, maximize)


@pytest.fixture
def short_searches(monkeypatch):
    """Each method tries only its first and last settings, for 10 steps unless a test sets more."""
    from cilo_torch.training import METHODS, _searcher  # Not every test needs Lightning.

    for name, method in METHODS.items():
        plan = [method.plan[0], method.plan[-1]]
        monkeypatch.setitem(METHODS, name, replace(method, plan=plan))
    monkeypatch.setattr(_searcher, "_LINEAR_STEPS", 10)
    monkeypatch.setattr(_searcher, "_NETWORK_STEPS", 6)
