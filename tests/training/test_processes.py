"""Two processes give what one gives."""

import os
import re
import signal
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from lightning import Callback, Trainer
from lightning.pytorch.utilities import rank_zero_only
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from torch.utils.data import DataLoader

from cilo_torch import data, layers, losses, metrics, predictors
from cilo_torch.cli import main
from cilo_torch.training import DecisionData, DecisionModule, SmoothedModule, load
from tests import forks

LOSSES = {
    "spo+": losses.SPOPlusLoss,
    "summed": partial(losses.SPOPlusLoss, reduction="sum"),
    "blackbox": lambda oracle: losses.DecisionLoss(layers.Blackbox(oracle)),
    "cilo": partial(losses.CILOLoss, fraction=0.5),
    "cilo-slack": partial(losses.CILOLoss, slack=0.05, normalize=False, tol=0),
    "s-cilo": partial(losses.SmoothedCILOLoss, slack=0.05, tol=1e-8),
    "log-cilo": partial(losses.LogCILOLoss, slack=0.05, tol=1e-8),
    "s-cilo-mlp": partial(losses.SmoothedCILOLoss, slack=0.05, tol=1e-8),
}


def outcomes(rank, processes, draw):
    """Every figure to compare, from 23 rows."""
    task = draw(23, test_rows=5)
    oracle = task.oracle
    train, test = ((x.double(), c.double(), *given) for x, c, *given in (task.train, task.test))

    def rows_of(split, rows):
        x, c, *given = split
        return x[rows], c[rows], *({k: v[rows] for k, v in each.items()} for each in given)

    # Uneven shares, dealt in turn: with `given`, CILO's spread pairs rows by their order.
    share = [row for row in range(23) if (row not in (0, 2, 4, 6)) * (processes - 1) == rank]
    features, costs, *given = rows_of(train, share)
    own = {"given": given[0]} if given else {}
    found = {}

    def model_for(name):
        torch.manual_seed(0)
        return (
            predictors.MLP(5, oracle.dim, 3) if "mlp" in name else nn.Linear(5, oracle.dim)
        ).double()

    for name, kind in LOSSES.items():
        model, loss = model_for(name), kind(oracle)
        shared = DistributedDataParallel(model) if processes > 1 else model
        on_parameters = name.startswith(("s-cilo", "log-cilo"))
        inputs = (shared, features) if on_parameters else (shared(features),)
        value = loss(*inputs, costs, **own)
        value.backward()
        found[name] = [value.detach(), *(parameter.grad for parameter in model.parameters())]
    regret = metrics.Regret(oracle)
    regret.update(model(features), costs, **own)
    found["regret"] = [regret.compute()]

    for name in ("spo+", "cilo", "s-cilo"):
        model, loss = model_for(name), LOSSES[name](oracle)
        module = (
            SmoothedModule(model, loss, train) if name == "s-cilo" else DecisionModule(model, loss)
        )
        trainer = Trainer(
            accelerator="cpu", devices=processes, max_epochs=2, precision="64-true", logger=False,
            enable_checkpointing=False, enable_progress_bar=False,
        )  # fmt: skip
        one_row = rows_of(test, slice(1))
        trainer.fit(module, DecisionData(oracle, train, one_row, batch_size=8))
        scores = [trainer.callback_metrics["val/regret"].item()]
        singles = [rows_of(test, row) for row in range(5)]
        for loader in (DecisionData(oracle, test=test), DataLoader(singles, 2)):
            scores.append(trainer.test(module, loader, verbose=False)[0]["test/regret"])
        found[f"fit {name}"] = [torch.tensor(scores), module(test[0]).detach()]
    return found


def free_port():
    return str(distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False).port)


def save_outcomes(rank, port, path, draw):
    os.environ |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": "2"}
    os.environ |= dict.fromkeys(["RANK", "LOCAL_RANK"], str(rank))
    rank_zero_only.rank = rank
    torch.set_num_threads(1)
    distributed.init_process_group("gloo")
    torch.save(outcomes(rank, 2, draw), path)
    distributed.destroy_process_group()


@pytest.mark.filterwarnings("ignore::lightning.fabric.utilities.warnings.PossibleUserWarning")
@pytest.mark.parametrize(
    "draw", [partial(data.polynomial, grid=(3, 3)), data.trips], ids=["shared", "given"]
)
def test_losses_gradients_regret_and_fits(tmp_path, draw):
    alone, port = outcomes(0, 1, draw), free_port()
    workers = [
        forks.start(save_outcomes, rank, port, tmp_path / f"{rank}.pt", draw) for rank in range(2)
    ]
    assert [*map(forks.status, workers)] == [0, 0]
    assert all(parts[0].any() and parts[-1].any() for parts in alone.values())
    for rank in range(2):
        assert_close(torch.load(tmp_path / f"{rank}.pt"), alone, atol=1e-6, rtol=0)


class Terminate(Callback):
    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 5 and trainer.is_global_zero:
            signal.raise_signal(signal.SIGTERM)


def as_the_command(words):
    """Lightning starts the second process from these, as it does for the installed script."""
    sys.argv = [str(Path(sys.executable).with_name("cilo")), *map(str, words)]
    sys.modules["__main__"].__spec__ = None
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[2])
    main()


def test_the_command_runs_on_two_devices_and_stops_at_a_signal(tmp_path, capfd):
    fit = "fit --data.task hinge --data.task_args.rows 101 --data.batch_size 32"
    fit = [*fit.split(), "--trainer.max_epochs", "2", "--trainer.default_root_dir"]
    main([*fit, str(tmp_path / "one")])
    lowest = re.compile(r"Lowest validation regret: .*").findall
    expected = lowest(capfd.readouterr().out)

    def on_two_devices(*more):
        words = [*fit, tmp_path / "two", *more, "--trainer.devices", 2, "--trainer.accelerator=cpu"]
        return forks.status(forks.start(as_the_command, words)), *capfd.readouterr()

    status, _, errors = on_two_devices("--trainer.callbacks", f"{__name__}.Terminate")
    assert status == 143, errors
    assert errors.count("stopped by SIGTERM") == 1
    assert "Traceback" not in errors
    assert torch.load(tmp_path / "two/last.ckpt")["global_step"] == 6
    status, printed, errors = on_two_devices("--ckpt_path", tmp_path / "two/last.ckpt")
    assert status == 0, errors
    assert lowest(printed) == expected != []
    assert len(list((tmp_path / "two/tensorboard").iterdir())) == 2
    weights = (load(tmp_path / run / "last.ckpt").predictor.state_dict() for run in ("one", "two"))
    assert_close(*weights)
