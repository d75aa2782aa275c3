"""Every code block in the README and the docs runs as written, but for the length of a search."""

import inspect
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import zipfile
from collections import namedtuple
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest
import yaml
from markdown_it import MarkdownIt

import cilo_torch
from cilo_torch.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
pytestmark = pytest.mark.filterwarnings(
    "ignore::lightning.fabric.utilities.warnings.PossibleUserWarning"
)
Block = namedtuple("Block", "language title code")

PNG = r"^.PNG"
# What a page's examples must leave behind, as a pattern for each file or for what they print.
EXPECTED = {
    "README": {
        "runs/plant/report.html": "EUR",
        "runs/market/report.html": "published_forecast",
        "orders.csv": r"^day,item,order,expected,low,high\s+[\d-]+,bread,",
    },
    "carry": {"portfolio/report.html": "Knowing one day ahead"},
    "cli": {"runs/polynomial/best.ckpt": "", "runs/dispatch/best.ckpt": ""},
    "demand": {
        "tomorrows-orders.png": PNG,
        "orders/report.html": r"<td>bread</td><td>\d+</td>",
        "printed": r"bread: order \d+, and",
        "orders.csv": r"^day,item,order,expected,low,high\s+2025-10-28,bread,",
    },
    "first-decisions": {
        "first-decisions.png": PNG,
        "plans.csv": "sorbet",
        "printed": r"3.3333, 15.0000, +8.3333, +0.0000(?s:.*)0., +0., 10., 15.",
    },
    "given": {"plans.csv": "gas_night"},
    "index": {"printed": r"tensor\(0\.1000.*\ntensor\(0\.[,)]"},
    "logs": {
        "learning-from-a-log.png": PNG,
        "printed": r"mse .* -4\d(\.\d)? \[",
        "bookings.csv": r"^shipment,decision\[courier\]",
    },
    "losses": {"runs/planted/results.json": "fenchel-young"},
    "prices": {
        "battery-backtest.png": PNG,
        "battery/report.html": "EUR",
        "out/report.html": "EUR",
        "decisions.csv": "^day,net_0,",
    },
    "routes": {
        "routes-in-your-loop.png": PNG,
        "printed": r"Least squares: 2\d\.\d%.*\nSPO\+: 1[0-3]\.\d%.*\nCILO: ([89]|10)\.\d%",
        "routes.csv": " > ",
    },
    "tables": {"plan.csv": r"^date,.*\s+2026-03-01,1,0"},
    "time-series": {"decisions.csv": r"^day,.*\s+2025-04-11,.*\s*$"},
}


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    found = []
    for token in tokens(page):
        assert token.type != "code_block", f"{page.name} has an indented block, which is not run"
        if token.type == "fence":
            language, title = re.fullmatch(r'(\w+)(?: title="(.+)")?', token.info).groups()
            found.append(Block(language, title, token.content))
    return found


def python_blocks(page):
    return [block.code for block in blocks(page) if block.language == "python"]


@cache
def check_that_the_project_installs():
    """This is what `pip install .` builds. `scripts/check-install` also installs and uses it."""
    with TemporaryDirectory() as folder:
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "cilo_torch", f"{folder}/cilo_torch", ignore=ignore)
        for name in ("pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, folder)
        build = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "."]
        subprocess.run(build, cwd=folder, check=True)
        (path,) = Path(folder).glob(f"cilo_torch-{cilo_torch.__version__}-*.whl")
        with zipfile.ZipFile(path) as wheel:
            packed = set(wheel.namelist())
    paths = (
        path for kind in ("py", "html", "css") for path in ROOT.glob(f"cilo_torch/**/*.{kind}")
    )
    assert {path.relative_to(ROOT).as_posix() for path in paths} < packed


def run_command(words):
    match words:
        case ["cilo", "backtest", *flags]:
            main(["backtest", *flags, "--folds", "1", "--test_size", "14", "--seeds", "1"])
        case ["cilo", *flags]:
            main(flags)
        case ["python", script]:
            with patch.object(sys, "argv", [script, "--rows", "80"]):
                runpy.run_path(str(ROOT / script), run_name="__main__")
        case ["pip", "install", "."]:
            check_that_the_project_installs()
        case _:
            assert words == ["scripts/test"]  # It is running now.


def run_page(page):
    shutil.copytree(ROOT / "experiments/configs", "experiments/configs")
    variables, remaining = {"__name__": "example"}, blocks(page)
    while remaining:
        language, title, code = remaining.pop(0)
        if title:
            assert any(title in later.code for later in remaining)
            Path(title).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(code, variables)
        elif language == "sh":
            for line in code.replace("\\\n", "").splitlines():
                run_command(shlex.split(line, comments=True))
        else:
            assert language == "text"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch, short_searches, short_regressions, copied_parsers):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p) and p.stem != "extending"], ids=lambda page: page.stem
)
def test_a_page_runs(page, capsys):
    run_page(page)
    printed = capsys.readouterr().out
    for name, pattern in EXPECTED.get(page.stem, {}).items():
        text = printed if name == "printed" else Path(name).read_text("utf-8", "replace")
        assert re.search(pattern, text), name


def test_the_page_on_extending(monkeypatch, capsys):
    page = ROOT / "docs/extending.md"
    for example in python_blocks(page):
        assert len(example.splitlines()) < 15
        assert not re.search(r"\b_[a-z]", example)
    Path("mine.py").write_text("\n".join(python_blocks(page)).partition("x, demand =")[0])
    monkeypatch.syspath_prepend(Path.cwd())
    rows = (
        f"{n % 3 == 0:d},{n % 3 == 1:d},{n % 3 + 1},{(n + 2) % 3 + 1},{(n + 1) % 3 + 1}\n"
        for n in range(30)
    )
    Path("t.csv").write_text("x1,x2,c1,c2,c3\n" + "".join(rows))
    try:
        run_page(page)
        with pytest.raises(SystemExit):
            main(["search", "--methods", "[mine.Margin]"])
    finally:
        sys.modules.pop("mine", None)
    printed = capsys.readouterr()
    assert "".join(printed.out.split()).startswith("tensor([[0.,2.,0.],[7.,0.,0.]])tensor(46.5000)")
    assert "mine.Margin must be a training.Method" in printed.err
    assert re.search(r"^[ *] margin ", printed.out, re.MULTILINE)
    assert list(Path("runs/t/tensorboard").glob("fit-Linear-Margin-*"))
    decisions = [line.split(",")[1:4] for line in Path("decisions.csv").read_text().split()[1:]]
    assert [row.index("1") for row in decisions] == [0, 1, 2] * 10


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_a_page_starts_with_the_whole_script_that_names_it(script):
    docstring, *lines = filter(None, script.read_text(encoding="utf-8").splitlines())
    page = ROOT / re.search(r"docs/\S+\.md", docstring)[0]
    assert [*filter(None, "".join(python_blocks(page)).splitlines())][: len(lines)] == lines


def test_the_irish_config(prices):
    config = str(ROOT / "experiments/configs/energy.yaml")
    flags = ["--data.path", str(prices), "--trainer.default_root_dir", "o"]
    main(["search", "--config", config, *flags])
    main(["predict", "--ckpt_path", "o/best.ckpt"])
    assert Path("decisions.csv").read_text().startswith("Year,Month,Day,decision[0]")


@cache
def anchors(page):
    found = tokens(page)
    titles = (found[n + 1].content for n, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_no_link_is_dead(page):
    for inline in (child for token in tokens(page) for child in token.children or ()):
        if target := inline.attrs.get("href") or inline.attrs.get("src"):
            path, _, anchor = target.partition("#")
            linked = page.parent / path if path else page
            assert linked.exists()
            assert not anchor or anchor in anchors(linked)
        elif inline.type == "code_inline" and (
            path := re.search(r"\b(experiments|examples|scripts|tests)/[\w./-]*", inline.content)
        ):
            assert (ROOT / path[0]).exists()


@pytest.mark.parametrize("name", cilo_torch.__all__)
def test_the_reference_has_each_package_and_each_name_an_example(name):
    assert f"::: cilo_torch.{name}\n" in (ROOT / f"docs/reference/{name}.md").read_text()
    package = getattr(cilo_torch, name)
    for member in (getattr(package, each) for each in package.__all__):
        if inspect.isclass(member) and (
            issubclass(member, Exception | tuple) or is_dataclass(member)
        ):
            assert member.__doc__
        elif inspect.isclass(member) or inspect.isfunction(member):
            assert re.search(r"Examples:\n.*>>> ", member.__doc__, re.DOTALL), member


def test_the_citation_names_this_version():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text(encoding="utf-8"))
    assert citation["version"] == cilo_torch.__version__
