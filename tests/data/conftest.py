import pytest

from cilo_torch.data import read_table


@pytest.fixture(autouse=True)
def _quick_starts(one_database):
    pass


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, **{"features": ["wind"], "costs": ["cost *"], **options})

    return read


@pytest.fixture
def series(tmp_path):
    """Read rows as a time series, whose times are in the first column."""

    def read(header, rows, **options):
        path = tmp_path / "series.csv"
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in [[header], *rows]))
        return read_table(path, **{"costs": "price", "time": header.split(",")[0], **options})

    return read
