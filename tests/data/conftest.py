import pytest

from cilo_torch.data import read_table


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, **{"features": ["wind"], "costs": ["cost *"], **options})

    return read
