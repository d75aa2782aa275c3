"""Two processes give what one gives."""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from lightning import Trainer
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

from cilo_torch import data, layers, losses, metrics, predictors
from cilo_torch.cli import main
from cilo_torch.training import DecisionData, DecisionModule, SmoothedModule, load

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


def outcomes(rank, processes):
    """Every figure to compare, from 23 rows."""
    task = data.polynomial(23, grid=(3, 3), test_rows=5)
    oracle = task.oracle
    train, test = (tuple(part.double() for part in split) for split in (task.train, task.test))
    features, costs = (part.tensor_split([4][: processes - 1])[rank] for part in train)
    found = {}

    def model_for(name):
        torch.manual_seed(0)
        return (predictors.MLP(5, 12, 3) if "mlp" in name else nn.Linear(5, 12)).double()

    for name, kind in LOSSES.items():
        model, loss = model_for(name), kind(oracle)
        shared = DistributedDataParallel(model) if processes > 1 else model
        on_parameters = name.startswith(("s-cilo", "log-cilo"))
        value = loss(shared, features, costs) if on_parameters else loss(shared(features), costs)
        value.backward()
        found[name] = [value.detach(), *(parameter.grad for parameter in model.parameters())]
    regret = metrics.Regret(oracle)
    regret.update(model(features), costs)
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
        one_row = tuple(part[:1] for part in test)
        trainer.fit(module, DecisionData(oracle, train, one_row, batch_size=8))
        scores = [trainer.callback_metrics["val/regret"].item()]
        for loader in (DecisionData(oracle, test=test), DataLoader(TensorDataset(*test), 2)):
            scores.append(trainer.test(module, loader, verbose=False)[0]["test/regret"])
        found[f"fit {name}"] = [torch.tensor(scores), module(test[0]).detach()]
    return found


def free_port():
    return str(distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False).port)


@pytest.mark.filterwarnings("ignore::lightning.fabric.utilities.warnings.PossibleUserWarning")
def test_losses_gradients_regret_and_fits(tmp_path):
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    workers = [
        subprocess.Popen(
            [sys.executable, __file__, tmp_path / f"{rank}.pt"],
            env=os.environ | shared | dict.fromkeys(["RANK", "LOCAL_RANK"], str(rank)),
        )
        for rank in range(2)
    ]
    try:
        alone = outcomes(0, 1)
        assert [worker.wait(200) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    assert all(parts[0].any() and parts[-1].any() for parts in alone.values())
    for rank in range(2):
        assert_close(torch.load(tmp_path / f"{rank}.pt"), alone, atol=1e-6, rtol=0)


def test_the_command_runs_on_two_devices(tmp_path, capsys):
    fit = "fit --data.task hinge --data.task_args.rows 101 --data.batch_size 32"
    fit = [*fit.split(), "--trainer.max_epochs", "2", "--trainer.default_root_dir"]
    main([*fit, str(tmp_path / "one")])
    command = [Path(sys.executable).with_name("cilo"), *fit, tmp_path / "two"]
    devices = ["--trainer.devices", "2", "--trainer.accelerator", "cpu"]
    two = subprocess.run([*command, *devices], capture_output=True, text=True, timeout=200)
    assert two.returncode == 0, two.stderr
    lowest = re.compile(r"Lowest validation regret: .*").findall
    assert lowest(two.stdout) == lowest(capsys.readouterr().out) != []
    assert len(list((tmp_path / "two/tensorboard").iterdir())) == 1
    weights = (load(tmp_path / run / "last.ckpt").predictor.state_dict() for run in ("one", "two"))
    assert_close(*weights)


if __name__ == "__main__":
    torch.set_num_threads(1)
    distributed.init_process_group("gloo")
    torch.save(outcomes(distributed.get_rank(), 2), sys.argv[1])
    distributed.destroy_process_group()
