import pytest


@pytest.fixture(autouse=True)
def _quick_starts(copied_parsers, one_database):
    pass
