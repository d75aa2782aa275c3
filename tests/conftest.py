import os
from copy import deepcopy
from dataclasses import replace
from functools import cache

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


@pytest.fixture
def short_regressions(monkeypatch):
    """The networks that estimate a small log's costs and policy stop after 50 steps."""
    monkeypatch.setattr("cilo_torch.logs._networks._FEWEST_STEPS", 50)


@pytest.fixture(scope="session")
def _parsers():
    from cilo_torch._commands import parser

    return cache(parser._command_parser)


@pytest.fixture
def copied_parsers(_parsers, monkeypatch):
    """Each command gets a copy of an unused parser, which is 20 times as quick as building one."""
    monkeypatch.setattr(
        "cilo_torch._commands.parser._command_parser", lambda *key: deepcopy(_parsers(*key))
    )


@pytest.fixture(scope="session")
def _database():
    import duckdb

    config = {"autoinstall_known_extensions": False, "enable_external_file_cache": False}
    with duckdb.connect(config=config) as database:
        yield database


@pytest.fixture
def one_database(_database, monkeypatch):
    """Starting DuckDB takes longer than reading a small table, so connections share a database.

    Each has its own settings and frames. The examples in docstrings and docs start their own.
    """
    import duckdb

    process, connect = os.getpid(), duckdb.connect
    monkeypatch.setattr(
        duckdb,
        "connect",
        lambda **options: _database.cursor() if os.getpid() == process else connect(**options),
    )
