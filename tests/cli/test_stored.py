"""Checkpoints that release 0.2.0 wrote decide as they did. Never write these files again.

Each NAME.ckpt was trained on NAME.csv, for which the release's `cilo predict` wrote
NAME.decided.csv. Several of them pair names in ways that the release guessed.
"""

import csv
from pathlib import Path

import pytest

from cilo_torch.cli import main

STORED = Path(__file__).parent / "stored/release_0.2.0"
NAMES = sorted(path.stem for path in STORED.glob("*.ckpt"))


def decisions_in(path):
    with open(path, newline="") as file:
        rows = list(csv.DictReader(file))
    return [{name: row[name] for name in row if not name.startswith("predicted_")} for row in rows]


@pytest.mark.parametrize("name", NAMES)
def test_a_released_checkpoint_decides_as_it_did(name, tmp_path, caplog):
    output = tmp_path / "decisions.csv"
    flags = ["--ckpt_path", STORED / f"{name}.ckpt", "--data.path", STORED / f"{name}.csv"]
    main(["predict", *map(str, flags), "--output", str(output)])
    assert decisions_in(output) == decisions_in(STORED / f"{name}.decided.csv")
    assert "predicted_" not in output.read_text()
    assert "no calibration" in caplog.text


@pytest.mark.parametrize(("name", "regret"), [("wide", 0.0010925023), ("grouped", 0.7103825)])
def test_a_released_checkpoint_has_the_test_score_that_it_had(name, regret, capsys):
    flags = ["--ckpt_path", STORED / f"{name}.ckpt", "--data.path", STORED / f"{name}.csv"]
    main(["test", *map(str, flags)])
    assert float(capsys.readouterr().out.split()[1]) == pytest.approx(regret)
