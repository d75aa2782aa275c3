"""Synthetic tasks and users' tables."""

from cilo_torch.data._table import Table, read_table
from cilo_torch.data._tasks import Task, hinge, missing_features, planted, polynomial

__all__ = ["Table", "Task", "hinge", "missing_features", "planted", "polynomial", "read_table"]
