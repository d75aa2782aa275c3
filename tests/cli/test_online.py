import re
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cilo_torch.training import load
from tests.cli.test_commands import PICK_TWO, TABLE, cilo, features, rows_of, write_rows  # noqa: F401


def numbers(name, output):
    return [*map(float, re.search(rf"^{name} +(.*)$", output, re.MULTILINE)[1].split())]


@pytest.mark.parametrize("adversary", ["stochastic", "switching", "lower_bound", "adaptive"])
def test_simulations_are_printed_and_logged(adversary, capsys):
    cilo(f"online --adversary {adversary} --horizon 300 --policies [EXP3,WeightedMajority]")
    _, regret, _, bound = numbers("EXP3", capsys.readouterr().out)
    events = EventAccumulator("runs/online/tensorboard/online-1/EXP3").Reload()
    for tag, printed in (("online/regret", regret), ("online/bound", bound)):
        assert events.Scalars(tag)[-1].value == pytest.approx(printed, rel=1e-3)


def test_a_table_of_rewards(capsys):
    Path("r.csv").write_text("day,a,b\n" + "mon,1,5\n" * 200)
    with pytest.raises(SystemExit):
        cilo("online --rewards r.csv --columns [a,b]")
    assert "5 under b in round 1, outside [0, 1]" in capsys.readouterr().err
    replay = "online --rewards r.csv --columns [a,b] --reward_range [0,5]"
    cilo(f"{replay} --policies [FollowTheLeader,Hedge]")
    output = capsys.readouterr().out
    assert re.search(r"FollowTheLeader +4.98 +4 +0 +none", output)
    assert numbers("b", output) == [5]


def test_a_choice_among_checkpoints(capsys):
    for name, columns in (("both", "x*"), ("one", "x2")):
        fit = f"fit {TABLE} {PICK_TWO} --data.features {columns} --trainer.max_epochs 1"
        cilo(f"{fit} --trainer.default_root_dir {name}")
    header, *old = rows_of("table.csv")
    rows = [header, *([*row[:3], *reversed(row[3:])] for row in old[:-1])]
    write_rows("later.csv", rows)
    cilo("online --checkpoints [both/best.ckpt,one/best.ckpt] --data.path later.csv")
    output, table = capsys.readouterr().out, torch.tensor([[*map(float, r[1:])] for r in rows[1:]])
    for name, columns in (("both", table[:, :2]), ("one", table[:, 1:2])):
        earned = (load(f"{name}/best.ckpt").decide(columns) * table[:, 2:]).sum(1).mean()
        assert numbers(f"{name}/best.ckpt", output) == pytest.approx([earned.item()], rel=1e-4)
    assert "2 actions, 59 rounds" in output
    cilo("online --checkpoints [both/best.ckpt,one/best.ckpt] --data.path table.csv")
    assert "2 actions, 9 rounds" in capsys.readouterr().out  # Only the test part.
