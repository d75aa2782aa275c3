"""The user's own names for a problem's variables and constraints."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cilo_torch._kernel import Indices

# The place of an entry that is always zero, such as one off a diagonal variable's diagonal.
ABSENT = -1


@dataclass(frozen=True)
class Naming:
    """Named arrays of variables.

    Attributes:
        shapes: Each array's shape.
        places: For all the arrays' entries in turn, row-major, their places among the variables.
        constraints: A file's name for each row of the polytope, as it was stated.
        helper_costs: By place, a file's costs for variables that only carry a constant or a range.
        in_file_order: Whether the order of the costs is a file's, and not one that the user chose.
    """

    shapes: dict[str, tuple[int, ...]]
    places: Indices
    constraints: list[str] = field(default_factory=list)
    helper_costs: dict[int, float] = field(default_factory=dict)
    in_file_order: bool = False

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["shapes"], stored["places"].numpy(), stored.get("constraints", []))

    def stored(self) -> dict[str, Any]:
        places = torch.tensor(self.places)
        return {"shapes": self.shapes, "places": places, "constraints": self.constraints}

    def covers(self, count: int) -> NDArray[np.bool_]:
        return np.isin(np.arange(count), self.places)

    def labels(self) -> list[str]:
        """A label for each entry, such as "flow[2,0]"."""
        return [
            f"{name}[{','.join(map(str, index))}]" if shape else name
            for name, shape in self.shapes.items()
            for index in np.ndindex(shape)
        ]

    def label(self, place: int) -> str:
        entries = np.flatnonzero(self.places == place)
        return self.labels()[entries[0]] if len(entries) else "a term of the problem"

    def arrays(self, variables: Tensor) -> dict[str, Tensor]:
        places = torch.as_tensor(self.places, device=variables.device)
        entries = torch.nn.functional.pad(variables, (0, 1))[..., places]
        parts = entries.split([int(np.prod(shape)) for shape in self.shapes.values()], -1)
        return {
            name: part.reshape((*variables.shape[:-1], *shape))
            for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }
