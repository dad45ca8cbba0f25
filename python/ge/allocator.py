"""What `Session.register_external_allocator` takes. A session here never calls an allocator."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

__all__ = ["Allocator", "MemBlock"]


@dataclass
class MemBlock:
    addr: int
    size: int


class Allocator(ABC):
    @abstractmethod
    def malloc(self, size: int) -> MemBlock: ...

    @abstractmethod
    def free(self, block: MemBlock) -> None: ...
