"""The examples in the README and the docs run as written, but for the length of a search."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cilo_torch
from cilo_torch.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
pytestmark = pytest.mark.filterwarnings(
    "ignore::lightning.fabric.utilities.warnings.PossibleUserWarning"
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run_commands(page, backtest_flags=""):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    for line in (line for line in lines if line.startswith("cilo ")):
        more = backtest_flags.split() if line.startswith("cilo backtest") else []
        main([*shlex.split(line, comments=True)[1:], *more])


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch, short_searches):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples(page, capsys):
    exec("\n".join(blocks(page, "python")), {"__name__": "example"})
    if page.name == "README.md":
        regrets = re.findall(r"^tensor\(([\d.e-]+)", capsys.readouterr().out, re.MULTILINE)
        assert regrets
        assert max(map(float, regrets)) < 0.008  # SPO+ reaches about 0.011.
    if page.name == "extending.md":
        printed = "".join(capsys.readouterr().out.split())
        assert printed.startswith("tensor([[0.,2.,0.],[7.,0.,0.]])tensor(46.5000)")
    if page.name == "losses.md":
        before, after = map(float, re.findall(r"([\d.]+)%", capsys.readouterr().out))
        assert after < min(1, before / 10)


def test_losses_page_commands():
    run_commands(ROOT / "docs/losses.md")
    assert "fenchel-young" in Path("runs/planted/results.json").read_text()


def test_hard_problems_commands():
    run_commands(ROOT / "docs/hard-problems.md")
    assert Path("runs/tours/best.ckpt").exists()


def test_each_extension_is_short_and_public():
    for example in blocks(ROOT / "docs/extending.md", "python"):
        assert len(example.splitlines()) < 15
        assert not re.search(r"\b_[a-z]", example)


def test_extensions_work_by_import_path(monkeypatch, capsys):
    page = ROOT / "docs/extending.md"
    Path("mine.py").write_text("\n".join(blocks(page, "python")).partition("x, demand =")[0])
    monkeypatch.syspath_prepend(Path.cwd())
    rows = (
        f"{n % 3 == 0:d},{n % 3 == 1:d},{n % 3 + 1},{(n + 2) % 3 + 1},{(n + 1) % 3 + 1}\n"
        for n in range(30)
    )
    Path("t.csv").write_text("x1,x2,c1,c2,c3\n" + "".join(rows))
    try:
        run_commands(page)
        with pytest.raises(SystemExit):
            main(["search", "--methods", "[mine.Margin]"])
    finally:
        sys.modules.pop("mine", None)
    printed = capsys.readouterr()
    assert "mine.Margin must be a training.Method" in printed.err
    assert re.search(r"^[ *] margin ", printed.out, re.MULTILINE)
    assert list(Path("runs/t/tensorboard").glob("fit-Linear-Margin-*"))
    decisions = [line.split(",")[1:4] for line in Path("decisions.csv").read_text().split()[1:]]
    assert [row.index("1") for row in decisions] == [0, 1, 2] * 10


def test_the_irish_config(prices):
    config = str(ROOT / "experiments/configs/energy.yaml")
    main(
        [
            "search",
            "--config",
            config,
            "--data.path",
            str(prices),
            "--trainer.default_root_dir",
            "o",
        ]
    )
    main(["predict", "--ckpt_path", "o/best.ckpt"])
    assert Path("decisions.csv").read_text().startswith("Year,Month,Day,decision[0]")


def test_commands_with_given():
    shutil.copytree(ROOT / "experiments/configs", "experiments/configs")
    subprocess.run(
        [sys.executable, ROOT / "experiments/example_data.py", "--rows", "40"], check=True
    )
    run_commands(ROOT / "docs/given.md")
    assert " > " in Path("routes.csv").read_text()
    run_commands(ROOT / "docs/logs.md")
    assert Path("bookings.csv").read_text().startswith("shipment,decision[courier]")
    for page in ("given.md", "routes.md"):
        Path("experiments/configs/shown.yaml").write_text(blocks(ROOT / "docs" / page, "yaml")[0])
        table = "dispatch.csv" if page == "given.md" else "trips.csv"
        flags = f"--data.path {table} --trainer.max_epochs 1"
        main(f"fit --config experiments/configs/shown.yaml {flags}".split())


def test_the_backtest_command(capsys):
    shutil.copytree(ROOT / "experiments/configs", "experiments/configs")
    generate = [sys.executable, ROOT / "experiments/example_data.py", "--rows", "80"]
    subprocess.run(generate, check=True)
    run_commands(ROOT / "docs/backtest.md", "--folds 1 --test_size 14 --seeds 1")
    assert "EUR" in Path("out/report.html").read_text("utf-8")
    run_commands(ROOT / "README.md", "--folds 1 --test_size 14 --seeds 1")
    assert Path("decisions.csv").read_text().startswith("day,net_0,")


def test_command_line_page():
    page = ROOT / "docs/cli.md"
    run_commands(page)
    assert Path("runs/polynomial/best.ckpt").exists()
    Path("config.yaml").write_text(blocks(page, "yaml")[0])
    rows = (f"d{n},{n % 7},{n % 5},{n % 3},{n % 4},{n % 6}\n" for n in range(30))
    Path("t.csv").write_text("date,temperature,wind,profit_a,profit_b,profit_c\n" + "".join(rows))
    main(["fit", "--config", "config.yaml", "--data.path", "t.csv", "--trainer.max_epochs", "1"])
    assert Path("runs/t/best.ckpt").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\(([^)#]+)[^)]*\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()


def test_the_reference_lists_every_public_name():
    sections = (ROOT / "docs/api.md").read_text(encoding="utf-8").split("\n## ")[1:]
    listed = {text.split()[0]: set(re.findall(r"`(\w+)", text)) for text in sections}
    for module in cilo_torch.__all__:
        assert set(getattr(cilo_torch, module).__all__) <= listed[module]
