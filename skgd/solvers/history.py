"""What a descent records as it goes."""

from dataclasses import dataclass, field

from skgd._types import Array
from skgd.solvers.problem import Point

PATH_BYTES = 32 * 2**20


@dataclass
class Path:
    """The parameters at every `stride`-th step and at the last, within `cap` bytes."""

    cap: int = PATH_BYTES
    stride: int = 1
    steps: list[int] = field(default_factory=list)
    rows: list[Array] = field(default_factory=list)

    def add(self, step: int, row: Array) -> None:
        if self.steps and self.steps[-1] % self.stride:  # it was kept only for being the last
            del self.steps[-1], self.rows[-1]
        while len(self.rows) > 1 and (len(self.rows) + 1) * (row.nbytes + 8) > self.cap:
            self.stride *= 2
            self.steps, self.rows = self.steps[::2], self.rows[::2]
        self.steps.append(step)
        self.rows.append(row)


@dataclass
class Trace:
    losses: list[float] = field(default_factory=list)
    accuracies: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)
    path: Path = field(default_factory=Path)

    def record(self, point: Point) -> None:
        self.path.add(len(self.losses), point.theta)
        self.losses.append(point.value)
        self.accuracies.append(point.accuracy)
