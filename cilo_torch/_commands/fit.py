"""`cilo fit`."""

import logging
import math
import shlex
from itertools import cycle
from pathlib import Path

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities import rank_zero_only
from torch import nn

from cilo_torch._checks import positive_number
from cilo_torch._commands import components, optimizers
from cilo_torch._commands.evaluate import in_words, say_if_approximate
from cilo_torch._commands.job import Job
from cilo_torch._commands.progress import progress_display
from cilo_torch._commands.run import Run, say
from cilo_torch._commands.run_files import Resumed, RunFiles, require_resumable, was_validated
from cilo_torch._commands.stopping import StoppableData, StopTogether
from cilo_torch._commands.tensorboard_failures import naming_log_failures
from cilo_torch._lightning import build_trainer, log_settings, run_logger
from cilo_torch._modules import frozen_parts, in_training
from cilo_torch._names import how_many
from cilo_torch.inference import Checkpoint, DecisionModel
from cilo_torch.losses import Loss, SPOPlusLoss
from cilo_torch.oracles import Oracle, Pool
from cilo_torch.predictors import Scaled
from cilo_torch.training import (
    DecisionModule,
    choose_accelerator,
    evaluate_on_log,
    module_for,
)

_EPOCHS, _WARM_UP_STEPS = 50, 200


def fit(job: Job, ckpt_path: str | None = None) -> None:
    """Train one model with one loss.

    The command trains for 50 epochs unless you set --trainer.max_epochs or --trainer.max_steps.
    It writes best.ckpt (the model with the lowest validation regret), last.ckpt (to resume
    from) and tensorboard/ to --trainer.default_root_dir.

    For example, on a built-in task:

        cilo fit --data.task polynomial --model.predictor MLP --model.loss SPOPlusLoss

    Args:
        ckpt_path: The last.ckpt of an interrupted fit, to resume it. Repeat the other settings
            of that fit too. By default, a new fit starts.
    """
    run = _Fit(job, None if job.model.start_from is None else Checkpoint(job.model.start_from))
    with naming_log_failures(run.folder / "tensorboard"):
        run.fit(ckpt_path)


class _Fit(Run):
    def fit(self, ckpt_path: str | None) -> None:
        optimizer, signals = self.job.optimizer, self.job.signals
        if optimizer is not None and self.model.learning_rate is not None:
            raise ValueError("with --optimizer, set --optimizer.lr and not --model.learning_rate")
        self.data = self.load_data()
        self.oracle = self.data.oracle
        self.features, self.costs, self.problem = self.data.split("train")
        if self.source.baseline:
            logging.getLogger("cilo_torch").warning(
                "fit ignores data.baseline, which is for search and backtest"
            )
        predictor = self._starting_predictor()
        stored = None if ckpt_path is None else Checkpoint(ckpt_path).contents.get("accelerator")
        trial = [Loss(self.oracle)]
        chosen = choose_accelerator(predictor, trial, self.data, self.options, stored)
        self.options["accelerator"] = chosen or self.options["accelerator"]
        module = self._module(predictor)
        optimizers.configure(module, optimizer, self.job.lr_scheduler)
        module.data_description = self.description
        files = RunFiles(
            self.folder, None if ckpt_path is None else self._resumed(ckpt_path, module)
        )

        inner = predictor.predictor if isinstance(predictor, Scaled) else predictor
        names = {"predictor": type(inner).__name__, "loss": type(module.loss).__name__}
        logger = run_logger(self.log_folder("-".join(["fit", *names.values()])))
        trainer = self._trainer(logger, files)
        data = StoppableData(self.data, signals, files.save_last)
        try:
            trainer.fit(module, data, ckpt_path=ckpt_path, weights_only=True)
        finally:
            resumable = files.last if files.owns_folder and files.last.is_file() else ckpt_path
            signals.advice = " before it had saved anything"
            if resumable is not None:
                flag = f"--ckpt_path {shlex.quote(str(resumable))}"
                signals.advice = f"; to continue, repeat the command with {flag}"

        if not (files.saves and trainer.is_global_zero and trainer.global_step):
            return
        if not files.best.exists():
            print("There is no best.ckpt, since nothing was validated")
            self.say_where("last.ckpt")
            return
        best = self._stored(Checkpoint(files.best)).predictor
        scores = self.data.score(best, "val")
        regret = scores["val_regret"]
        if isinstance(trainer.logger, TensorBoardLogger):
            rate = trainer.optimizers[0].defaults.get("lr") if optimizer else module.learning_rate
            settings = {"learning_rate": rate, "batch_size": self.data.batch_size}
            arguments = components.arguments(self.model.loss) if self.model.loss else {}
            log_settings(trainer.logger, names | settings | arguments, regret)
        # Where every best objective is zero, regret has nothing to be a percentage of.
        shown = (
            f"{regret:.3%}" if math.isfinite(regret) else f"{scores['val_mean_regret']:.4g} per row"
        )
        if "val" in self.data.estimates:
            print(
                "Estimates for the best model, on the validation rows that were used to choose it:"
            )
            found = evaluate_on_log(best, self.data.estimates["val"])
            print(in_words(found, self.oracle.maximize))
        else:
            print(f"Lowest validation regret: {shown}")
        say_if_approximate(self.data.stopped_early)
        self.say_where("best.ckpt and last.ckpt")

    def _resumed(self, ckpt_path: str, module: DecisionModule) -> Resumed:
        """Scores the run's best.ckpt afresh, since it may have been moved, replaced or deleted."""
        require_resumable(ckpt_path, module, self.table)
        last = Path(ckpt_path)
        for best in (last.with_name("best.ckpt"), self.folder / "best.ckpt"):
            try:
                require_resumable(best, module, self.table)
                return Resumed(last, best, self._validation_regret(best))
            except (OSError, ValueError):
                continue
        if not was_validated(last):
            return Resumed(last)
        rank_zero_only(logging.getLogger("cilo_torch").warning)(
            "Found no best.ckpt of this run, so the best model so far is taken to be %s", last
        )
        return Resumed(last, last, self._validation_regret(last))

    def _stored(self, stored: Checkpoint) -> DecisionModel:
        predictor = components.own_predictor(stored, self.model.predictor, self.features)
        return stored.build(predictor=predictor, oracle=self.oracle)

    def _validation_regret(self, path: Path) -> float:
        model = self._stored(Checkpoint(path))
        return self.data.score(model.predictor, "val")["val_mean_regret"]

    def _module(self, predictor: nn.Module) -> DecisionModule:
        in_training(predictor, frozen_parts(predictor))
        oracle: Oracle = self.own_pool(self.oracle) or self.oracle
        if self.model.train_on == "pool" and oracle is self.oracle:
            oracle = Pool(oracle, seed=self.data.seed % 2**32)
        elif self.model.train_on == "relaxation":
            oracle = oracle.relaxed()
            self.data = self.data.for_training_on(oracle)
        is_random = self.start is None and not predictor.has_closed_form
        if is_random and components.needs_trained_start(self.model.loss, oracle):
            self._warm_up(predictor, SPOPlusLoss(oracle))
        start = self.data.score(predictor, "train")
        loss = components.build_loss(self.model.loss, oracle, start["train_mean_regret"])
        module = module_for(predictor, loss, self.data.split("train"))
        module.judge_with(self.oracle)
        if self.model.learning_rate is not None:
            module.learning_rate = positive_number("learning_rate", self.model.learning_rate)
        return module

    def _warm_up(self, predictor: nn.Module, loss: SPOPlusLoss) -> None:
        """Train on SPO+, in a plain loop that gives every process the same start."""
        batches, options = self.data.train_dataloader(), self.options
        limits = options.get("max_steps", -1), options.get("max_epochs", -1) * len(batches)
        # To Lightning, a negative limit means that there is none.
        steps = min([_WARM_UP_STEPS, *(limit for limit in limits if limit >= 0)])
        say(f"The loss needs a trained start, so SPO+ goes first for {how_many(steps, 'step')}")
        on_one_gpu = options["accelerator"] in ("cuda", "gpu") and options["devices"] == 1
        device = "cuda" if on_one_gpu else "cpu"
        rate = module_for(predictor, loss, (self.features, self.costs)).learning_rate
        trained = [each for each in predictor.to(device).parameters() if each.requires_grad]
        optimizer = torch.optim.Adam(trained, rate)
        for step, batch in zip(range(steps), cycle(batches), strict=False):
            features, costs, best, *given = (part.to(device) for part in batch)
            optimizer.zero_grad()
            optimizer.param_groups[0]["lr"] = rate * (1 - step / steps)
            value = loss(predictor(features), costs, best, given=next(iter(given), None))
            (value / predictor.cost_scale).backward()
            for each in trained:
                each.grad = None if each.grad is None else each.grad.to_dense()
            optimizer.step()
        predictor.cpu().zero_grad()

    def _starting_predictor(self) -> nn.Module:
        if self.start is not None:
            predictor = self._stored(self.start).predictor
            if isinstance(predictor, Scaled):
                predictor.check_output(self.features, self.costs)
            return predictor
        predictor = self.new_predictor(self.data, bool(self.source.time))
        if predictor.has_closed_form:
            predictor.fit_least_squares(self.features, self.costs, self.problem.available)
        return predictor

    def _trainer(self, logger: TensorBoardLogger, files: RunFiles) -> Trainer:
        options = dict(self.options)
        if options.get("barebones"):
            raise ValueError(
                "fit cannot use trainer.barebones, which switches off the scores that choose "
                "best.ckpt; set trainer.logger and trainer.enable_progress_bar to false instead"
            )
        options = {"log_every_n_steps": 10, "num_sanity_val_steps": 0, **options}
        options.setdefault("enable_model_summary", False)
        if options.get("logger", True) is True:
            options["logger"] = logger
        if "max_steps" not in options:
            options.setdefault("max_epochs", self._default_epochs())
        callbacks = [*options.pop("callbacks", []), StopTogether(self.job.signals)]
        if saves := options.get("enable_checkpointing") is not False:
            callbacks += files.callbacks()
        if options.get("enable_progress_bar") is not False and not any(
            isinstance(callback, ProgressBar) for callback in callbacks
        ):
            callbacks.append(progress_display())
        trainer = build_trainer(**options, default_root_dir=self.folder, callbacks=callbacks)
        if saves:
            files.attach(trainer)
        return trainer

    def _default_epochs(self) -> int:
        """Enough epochs for `min_epochs` and `min_steps`, which `max_epochs` would overrule."""
        batches = len(self.data.train_dataloader())
        limit = self.options.get("overfit_batches") or self.options.get("limit_train_batches", 1.0)
        batches = min(batches, limit if isinstance(limit, int) else int(limit * batches))
        steps = max(math.ceil(batches / self.options.get("accumulate_grad_batches", 1)), 1)
        for_steps = math.ceil(self.options.get("min_steps", 0) / steps)
        return max(_EPOCHS, self.options.get("min_epochs", 0), for_steps)
