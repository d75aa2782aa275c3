"""What the command says before it runs anything."""

import re
import shlex
import warnings
from pathlib import Path

import pytest

import cilo_torch
from cilo_torch.cli import main


def test_the_version(capsys):
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["--version"])
    assert capsys.readouterr().out == f"cilo {cilo_torch.__version__}\n"
    citation = (Path(__file__).parents[2] / "CITATION.cff").read_text("utf-8")
    assert f"\nversion: {cilo_torch.__version__}\n" in citation


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model.oracle.path a.lp", "model.oracle: name the class before its arguments"),
        ("--time_limit 2m", "time_limit: expected a number, got 2m"),
        ("--trainer.max_steps many", "trainer.max_steps: expected a whole number, got many"),
        ("--model.oracle Topk", "model.oracle: there is no class named Topk"),
        ("--model.oracle from_file --model.oracle.path no.lp", "path: File does not exist"),
        ("--model.oracle TopK --model.oracle.n 3", "TopK: Option 'n' is not accepted"),
    ],
)
def test_a_wrong_flag_is_one_plain_line(flags, message, capsys):
    with pytest.raises(SystemExit, match=r"^2$"):
        main(["search", *flags.split()])
    first, second = capsys.readouterr().err.splitlines()
    assert message in first
    assert second == "See: cilo search --help"


@pytest.mark.parametrize("bounds", ["", "[0,1]", "[[0,1],[null,2]]"])
def test_a_linear_program_in_a_config_gives_no_warning(bounds, capsys):
    flags = "fit --model.oracle LinearProgram --model.oracle.A_eq [[1,1]] --model.oracle.b_eq [1]"
    more = ["--model.oracle.bounds", bounds] * bool(bounds)
    with warnings.catch_warnings(action="error"), pytest.raises(SystemExit, match=r"^0$"):
        main([*flags.split(), *more, "--print_config"])
    assert "bounds:" in capsys.readouterr().out


@pytest.mark.parametrize(
    "command", ["search", "backtest", "fit", "validate", "test", "predict", "online"]
)
def test_a_commands_help_has_an_example_that_parses_and_its_own_flags_first(command, capsys):
    with pytest.raises(SystemExit, match=r"^0$"):
        main([command, "--help"])
    text = capsys.readouterr().out
    assert text.index(f"Flags of cilo {command}:") < text.index("options:")
    assert "torchmetrics" not in text
    example = re.search(r"^    cilo (.*)", text.replace("\\\n", ""), re.MULTILINE)[1]
    with pytest.raises(SystemExit, match=r"^0$"):
        main([*shlex.split(example), "--print_config"])
