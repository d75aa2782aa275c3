"""Running small fits side by side.

A small model's step is mostly Python, which more threads do not speed up. Forked processes do, and
they need no copy of the data.
"""

import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import torch
from torch import nn

from cilo_torch import oracles
from cilo_torch.training._data import DecisionData
from cilo_torch.training._options import TrainerOptions

Job = TypeVar("Job")
Result = TypeVar("Result")

# Beyond these, torch's own threads keep the cores busy.
_MOST_WEIGHTS, _MOST_FEATURES_IN_A_BATCH = 200_000, 1_000_000


def usable_processes(model: nn.Module, data: DecisionData, options: TrainerOptions) -> int:
    """As many as torch has threads, unless the user's own code could notice another process."""
    features = data.split("train")[0]
    can_share = (
        sys.platform == "linux"
        and torch.get_num_threads() > 1
        and options.is_plain_cpu
        and features.is_cpu
        and features[: data.batch_size].numel() <= _MOST_FEATURES_IN_A_BATCH
        and sum(weights.numel() for weights in model.parameters()) <= _MOST_WEIGHTS
        and oracles.describe(data.oracle)["arguments"] is not None
    )
    return torch.get_num_threads() if can_share else 1


@contextmanager
def side_by_side(
    function: Callable[[Job], Result], jobs: Sequence[Job], processes: int
) -> Iterator[Iterator[Result]]:
    """Run the jobs in this process and in forked helpers, and yield the results in order.

    A job that fails in a helper is run again here, so that its error has a full traceback.
    """
    processes = min(processes, len(jobs))
    if processes <= 1:
        yield map(function, jobs)
        return
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
        helpers = {
            first: stack.enter_context(_helper(function, jobs[first::processes]))
            for first in range(1, processes)
        }

        def result(number: int) -> Result:
            if (helper := helpers.get(number % processes)) is not None:
                try:
                    return pickle.loads(helper.recv_bytes())
                except (EOFError, OSError):
                    del helpers[number % processes]
            return function(jobs[number])

        yield map(result, range(len(jobs)))


@contextmanager
def _helper(function: Callable[[Job], Any], jobs: Sequence[Job]) -> Iterator[Connection | None]:
    (receiving, sending), parent = Pipe(duplex=False), os.getpid()
    sys.stdout.flush()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # It is about the idle threads.
            child = os.fork()
    except OSError:  # There is no room for another process.
        yield None
        return
    if not child:
        try:
            receiving.close()
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            # A pipe holds little, and the next job should not wait until it is read.
            with ThreadPoolExecutor(1) as sender:
                for job in jobs:
                    if os.getppid() == parent:
                        sender.submit(sending.send_bytes, pickle.dumps(function(job)))
        finally:
            os._exit(0)
    sending.close()
    try:
        yield receiving
    finally:
        receiving.close()
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
