import pytest

from tests import problems


@pytest.fixture(params=[False, True], ids=["min", "max"])
def maximize(request):
    return request.param


@pytest.fixture(params=problems.VARIED)
def problem(request, maximize):
    return problems.make(request.param, maximize)
