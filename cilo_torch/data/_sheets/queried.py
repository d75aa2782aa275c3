"""Tables that DuckDB reads."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from cilo_torch.data._sheets.notation import CURRENCIES, FULL_WIDTH, Notation
from cilo_torch.data._sheets.sheet import Sheet

PADDING = " \t\N{NO-BREAK SPACE}"


@contextmanager
def connect(path: Path | str) -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """A database and a temporary folder, in which to read the table at `path`."""
    with TemporaryDirectory() as folder:
        config = {"autoinstall_known_extensions": False, "temp_directory": folder}
        with duckdb.connect(config=config) as database:  # type: ignore[arg-type]
            # Times with a zone would otherwise be shown in that of the machine.
            database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            try:
                yield database, Path(folder)
            except duckdb.Error as error:
                raise ValueError(f"cannot read {path}: {str(error).splitlines()[0]}") from None


class Queried(Sheet):
    """A query calls the columns c0, c1 and so on, and takes all of a user's text as parameters."""

    relation: str
    parameters: dict[str, Any]

    def __init__(
        self, path: Path | str, notation: Notation, database: duckdb.DuckDBPyConnection
    ) -> None:
        super().__init__(path, notation)
        self.database = database

    def select(self, expressions: Sequence[str]) -> list[NDArray[Any]]:
        listed = ", ".join(f"{expression} AS e{n}" for n, expression in enumerate(expressions))
        notation = self.notation
        marks = {
            "missing": notation.missing,
            "number": f"[{PADDING}]*{notation.pattern}[{PADDING}]*",
            "marks": notation.marks,
        }
        used = marks if "$missing" in listed else {}
        query = self.database.execute(
            f"SELECT {listed} FROM {self.relation}", self.parameters | used
        )
        return [np.asarray(column) for column in query.fetchnumpy().values()]

    def currencies(self, columns: Sequence[int]) -> list[str]:
        signs = (f"regexp_extract({self.text(each)}, '[{CURRENCIES}]')" for each in columns)
        found = self.select([f"string_agg(DISTINCT {sign}, '')" for sign in signs])
        return [each.item() for each in found]

    def text(self, column: int) -> str:
        return f"coalesce(trim(c{column}::VARCHAR, '{PADDING}'), '')"

    def number(self, column: int) -> str:
        cell = f"c{column}::VARCHAR"
        if self.notation.is_formatted:
            cell = "translate({}, '{}', '{}')".format(cell, *FULL_WIDTH)
        quick = "NULL"
        if self.notation.decimal == ".":
            # DuckDB's cast is quicker than the pattern, but also takes 12_3, +-1 and nan(1).
            odd = " OR ".join(f"contains({cell}, '{sign}')" for sign in ("_", "+-", "("))
            quick = f"CASE WHEN NOT ({odd}) THEN try_cast({cell} AS DOUBLE) END"
        # Its own `thousands` option would take a mark in any place, and read 1,25 as 125.
        # Trimming is slow, and DuckDB would do it for every cell if it appeared here twice.
        plain = f"translate({cell}, $marks, '{Notation.PLAIN_MARKS}')"
        if self.notation.is_formatted:
            plain = rf"regexp_replace({plain}, '(.*)-$', '-\1')"
        return (
            f"coalesce({quick}, CASE WHEN regexp_full_match({cell}, $number) "
            f"THEN try_cast({plain} AS DOUBLE) "
            f"WHEN list_contains($missing, lower({self.text(column)})) THEN 'nan'::DOUBLE END, "
            "'inf'::DOUBLE)"
        )
