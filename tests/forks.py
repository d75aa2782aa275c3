"""Child processes that need not spend seconds on importing torch and Lightning again."""

import multiprocessing
import sys

import torch

# Once autograd has started threads for an accelerator, it refuses to run in a forked process.
_CAN_FORK = sys.platform == "linux" and not torch.cuda.is_available()


def start(function, *arguments):
    context = multiprocessing.get_context("fork" if _CAN_FORK else "spawn")
    process = context.Process(target=function, args=arguments)
    process.start()
    return process


def status(process):
    """Its exit status. One that hangs is killed."""
    process.join(200)
    process.kill()
    process.join()
    return process.exitcode
