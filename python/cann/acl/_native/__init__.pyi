from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Runner:
    def __init__(
        self,
        model: int,
        inputs: list[tuple[np.dtype[Any], int | None]],
        outputs: list[tuple[np.dtype[Any], list[int] | None]],
        gear_bytes: int,
        /,
    ) -> None: ...
    def run(
        self, feeds: Sequence[object], set_gear: Callable[[int], int] | None, /
    ) -> list[NDArray[Any]] | None: ...
    def milliseconds(self) -> list[float]: ...
    def forget_times(self) -> None: ...
