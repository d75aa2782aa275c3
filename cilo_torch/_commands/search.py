"""`cilo search` and `cilo backtest`."""

import logging
from contextlib import suppress
from dataclasses import replace
from typing import Any

from torch import nn

from cilo_torch._commands import components
from cilo_torch._commands.run import Run, say
from cilo_torch.inference import Checkpoint
from cilo_torch.training import (
    DEFAULT_METHODS,
    backtest,
    run_search,
    search_series,
)


class Search(Run):
    def search(
        self, methods: list[str] | None, seeds: int | None, time_limit: float | None
    ) -> None:
        self._introduce()
        table = self.instances.table
        if table.period:
            sizes: Any = {"val_size": self.sizes["val"], "test_size": self.sizes.get("test", 0)}
            arguments = self._series_arguments("search", methods, seeds)
            _print_once(
                search_series(**arguments, **sizes, time_limit=time_limit), arguments["progress"]
            )
        elif seeds is not None:
            raise ValueError("--seeds is for a time series, with --data.time")
        else:
            is_by_item = table.features.ndim == 3 and table.present is None
            predictor = self._new_predictor(is_by_item and not self._has_older_search())
            chosen = [*map(components.find_method, DEFAULT_METHODS if methods is None else methods)]
            arguments = self._search_arguments("search")
            arguments["train_on"] = self._own_pool() or self.model.train_on
            print(run_search(predictor, self.data, chosen, **arguments, time_limit=time_limit))
        self._say_where("best.ckpt and results.json")

    def backtest(self, methods: list[str] | None, seeds: int | None, **blocks: Any) -> None:
        period = self.instances.table.period
        if period is None:
            raise ValueError(
                "a backtest needs a time series; name the table's column of times with --data.time"
            )
        say(f"{self.dataset.name}: {sum(self.sizes.values())} {period}s; {self.oracle}")
        arguments = self._series_arguments("backtest", methods, seeds)
        _print_once(backtest(**arguments, **blocks), arguments["progress"])
        self._say_where("report.html, backtest.json and best.ckpt")

    def _search_arguments(self, command: str) -> dict[str, Any]:
        for name in ("loss", "learning_rate", "start_from"):
            if self.model[name] is not None:
                logging.getLogger("cilo_torch").warning(
                    "%s ignores model.%s, which is for fit", command, name
                )
        logs = self._log_folder(command)
        self.signals.advice = "; repeat the command to continue after the finished candidates"
        # Take these two switches out of the options, so that a resumed search may change them.
        logger = self.options.get("logger", True)
        if isinstance(logger, bool):
            self.options.pop("logger", None)
        return {
            "progress": self.options.pop("enable_progress_bar", True),
            "directory": self.folder,
            "logs": logs if logger else None,
            "trainer": self.options,
            "description": self.dataset.description,
        }

    def _series_arguments(
        self, command: str, methods: list[str] | None, seeds: int | None
    ) -> dict[str, Any]:
        table, config = self.instances.table, self.model.predictor
        shared = self._search_arguments(command)
        if self._own_pool() or self.model.train_on not in ("auto", "exact"):
            raise ValueError(
                f"{command} always trains a time series on exact solves; --model.train_on and "
                "--model.pool_share apply to a time series only in `cilo fit`"
            )

        def network() -> nn.Module:
            return components.build_predictor(config, table.features, self.oracle.dim)[0]

        return {
            "table": replace(table, given=self.instances.given_for(self.stated_oracle)),
            "oracle": self.stated_oracle,
            "predictor": config and network,
            "seed": self.data.seed,
            "batch_size": self.data.batch_size,
            "drop_infeasible": self.instances.drop_infeasible,
            **({} if methods is None else {"methods": [*map(components.find_method, methods)]}),
            **({} if seeds is None else {"seeds": seeds}),
            **shared,
            "trainer": shared["trainer"] | ({} if shared["logs"] else {"logger": False}),
        }

    def _has_older_search(self) -> bool:
        """Whether an unfinished search has format version 1, whose default is SharedLinear."""
        for path in self.folder.glob("unfinished-*.ckpt"):
            with suppress(ValueError):
                if Checkpoint(path).contents["cilo_torch"]["format_version"] == 1:
                    return True
        return False


def _print_once(result: object, was_printed: bool) -> None:
    if not was_printed:
        print(result)
