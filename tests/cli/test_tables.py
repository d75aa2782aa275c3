"""Categories and gaps, from the table that is trained on to the one that is decided on."""

import csv
from pathlib import Path

import duckdb
import pytest
import torch

from cilo_torch.cli import main
from cilo_torch.data import read_table
from cilo_torch.inference import load

FIT = (
    "fit --data.path t.csv --data.features [sky,wind] --data.costs cost* --data.split ordered "
    "--model.oracle Simplex --model.loss MSELoss "
    "--trainer.max_epochs 1 --trainer.default_root_dir o"
)


@pytest.fixture(autouse=True)
def _table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The last six rows are held out, and far windier.
    rows = [
        f"{'sun' if n % 2 else 'rain'};{n % 5 + 100 * (n >= 14)};{n % 2};0.5" for n in range(20)
    ]
    rows[0] = "rain;;0;0.5"
    Path("t.csv").write_text("\n".join(["sky;wind;cost_bus;cost_bike", *rows]))


def decisions(path, *more):
    main(["predict", "--ckpt_path", "o/best.ckpt", "--data.path", path, *more])
    with open("decisions.csv", newline="") as file:
        return [row[1:3] for row in csv.reader(file)][1:]


def test_a_gap_is_filled_only_on_request_and_from_the_training_part(capsys):
    with pytest.raises(SystemExit):
        main(FIT.split())
    assert "line 2, column 'wind': the value is missing" in capsys.readouterr().err
    main([*FIT.split(), "--data.impute", "true"])
    mean = sum(n % 5 for n in range(1, 14)) / 13
    assert load("o/best.ckpt").predictor.shift.tolist() == pytest.approx([0.5, 0.5, mean])
    Path("new.csv").write_text("sky,wind\nsun,\nfog,1\n")
    assert decisions("new.csv")[0] == ["0", "1"]


def test_a_checkpoint_keeps_its_categories(capsys):
    main([*FIT.split(), "--data.drop_incomplete", "true"])
    duckdb.sql("SELECT 3 AS Wind, 'sun' AS Sky").write_parquet("sunny.parquet")
    assert decisions("sunny.parquet") == [["0", "1"]]
    model = load("o/best.ckpt")
    table = read_table("sunny.parquet", model.feature_names, categories=model.categories)
    assert model.decide(table.features).equal(torch.tensor([[0.0, 1.0]]))

    Path("new.csv").write_text("sky,wind\nrain,1\nfog,1\n")
    with pytest.raises(SystemExit):
        decisions("new.csv")
    assert "new.csv, line 3, column 'sky': 'fog'" in capsys.readouterr().err


RIDES = "Minimize\n 0 Bike + 0 Bus\nSubject To\n Bike + Bus = {}\nEnd\n"


def test_costs_find_their_variables_and_predict_takes_another_problem():
    for seats in (1, 3):
        Path(f"{seats}.lp").write_text(RIDES.format(seats))
    problem = ["--model.oracle", "from_file", "--model.oracle.path"]
    main([*FIT.split(), "--data.drop_incomplete", "true", *problem, "1.lp"])
    Path("new.csv").write_text("sky,wind\nsun,1\nrain,2\n")
    assert decisions("new.csv") == [["1", "0"], ["0", "1"]]
    assert decisions("new.csv", *problem, "3.lp") == [["3", "0"], ["0", "3"]]
    assert decisions("new.csv", "--data.features", "[WIND,Sky]") == [["1", "0"], ["0", "1"]]


def test_a_checkpoint_is_not_carried_on_with_other_columns_or_data(capsys):
    fit = [*FIT.split(), "--data.drop_incomplete", "true"]
    main(fit)
    main([*fit, "--data.features", "[wind,sky]", "--model.start_from", "o/best.ckpt"])
    assert load("o/best.ckpt").feature_names == ["sky", "wind"]
    Path("u.csv").write_text(Path("t.csv").read_text().replace("0.5", "0.6"))
    for change in (["--data.path", "u.csv"], ["--model.loss", "SPOPlusLoss"]):
        with pytest.raises(SystemExit):
            main([*fit, *change, "--ckpt_path", "o/last.ckpt"])
        assert "was trained with another" in capsys.readouterr().err


def test_one_changed_bit_in_a_checkpoint_is_noticed():
    main([*FIT.split(), "--data.drop_incomplete", "true"])
    stored = bytearray(Path("o/best.ckpt").read_bytes())
    stored[stored.index(load("o/best.ckpt").predictor.feature_scale.numpy().tobytes())] ^= 1
    Path("flipped.ckpt").write_bytes(stored)
    with pytest.raises(ValueError, match="damaged"):
        load("flipped.ckpt")


def test_seconds_since_1970_keep_their_differences_from_training_to_deciding():
    start = 1_650_000_000
    rows = [f"{start + n},{n - 19.5},0" for n in range(40)]
    Path("t.csv").write_text("\n".join(["when,cost_bus,cost_bike", *rows]))
    main([*FIT.split(), "--data.features", "when", "--model.learning_rate", "1e-9"])
    model = load("o/best.ckpt")
    assert model.predictor.input_dtype == torch.float32
    for moment, choice in ((start + 19, [1, 0]), (start + 20, [0, 1])):
        Path("new.csv").write_text(f"when\n{moment}\n")
        assert decisions("new.csv") == [list(map(str, choice))]
        table = read_table("new.csv", model.feature_names, categories=model.categories, dtype=None)
        assert model.decide(table.features).tolist() == [choice]

    Path("new.csv").write_text("when\nNA\n")
    imputed = model.bind(model.read("new.csv", with_costs=False, impute=True)).table
    assert imputed.features.item() == start + 13.5  # The mean of the 28 training rows.


def test_a_checkpoint_keeps_its_thousands_mark_and_the_case_of_its_columns(capsys):
    rows = [f"{n % 2},7,{2000 * (n % 2):_},1 000".replace("_", " ") for n in range(20)]
    Path("t.csv").write_text("\n".join(["w,W,cost_bus,cost_bike", *rows]))
    main([*FIT.split(), "--data.features", "[w,W]", "--data.thousands", " "])
    Path("new.csv").write_text("W,w\n7,0\n7,1 000\n")
    assert decisions("new.csv") == [["1", "0"], ["0", "1"]]
    Path("new.csv").write_text("W\n7\n")
    with pytest.raises(SystemExit):
        decisions("new.csv")
    assert "no column 'w'" in capsys.readouterr().err


def test_a_cost_does_not_stand_in_for_a_feature_of_its_name_in_another_case():
    Path("t.csv").write_text("p,P,q\n1,2,3\n")
    Path("new.csv").write_text("P\n1\n")
    with pytest.raises(ValueError, match="no column 'p'"):
        read_table("new.csv", schema=read_table("t.csv", "p", ["P"]).schema, costs=[])
    Path("new.csv").write_text("q,Q\n1,2\n")
    schema = read_table("t.csv", "q", ["P"]).schema
    assert read_table("new.csv", "Q", [], schema=schema).features.item() == 2


def test_online_reads_thousands_marks(capsys):
    Path("r.csv").write_text('a,b\n"1,000",0\n"2,000",0\n')
    command = "online --rewards r.csv --reward_range [0,2000] --data.thousands , --policies [Hedge]"
    main(command.split())
    assert ["a", "1500"] in map(str.split, capsys.readouterr().out.splitlines())
