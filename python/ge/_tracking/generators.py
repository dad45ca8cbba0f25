"""Watches the random generators of Python and NumPy. Once seeded, they are ordinary code."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from ge._tracking import patching, tracker
from ge._tracking.untrackable import CHANCE


class _GlobalGenerator:
    """It has too many methods to wrap, all written in C, so its state is compared instead."""

    def __init__(self, name: str, get_state: Callable[[], object]) -> None:
        self._name = name
        self._get_state = get_state
        self._is_seeded = False
        self._state = get_state()

    def check(self) -> None:
        if not self._is_seeded and self._get_state() != self._state:
            tracker.untracked(f"{CHANCE} ({self._name})")
            self._state = self._get_state()

    def before_seeding(self, seed: object) -> None:
        self.check()
        self._is_seeded = seed is not None


_generators: list[_GlobalGenerator] = []
_entropy: set[int] = set()  # What NumPy's other generators drew from the system, and may have used.


def _patch_python(random: ModuleType) -> None:
    generator = _GlobalGenerator("random", random.getstate)
    _generators.append(generator)

    def note_seed(self: object, a: object = None, version: int = 2) -> None:
        if a is None:
            tracker.untracked(f"{CHANCE} (random.Random)")
        if self is random._inst:
            generator.before_seeding(a)

    patching.before_method(random.Random, "seed", note_seed)
    patching.replace(random, "seed", lambda _: lambda *a, **k: random._inst.seed(*a, **k))


def _patch_numpy(random: ModuleType) -> None:
    def get_state() -> object:
        _, key, *position = random.get_state()
        return (key.tobytes(), position)

    generator = _GlobalGenerator("numpy.random", get_state)
    _generators.append(generator)

    randbits: Callable[[int], int] = random.bit_generator.randbits

    def draw(bits: int) -> int:
        with tracker.paused():
            entropy = randbits(bits)
        if tracker.watching_plugin():
            _entropy.add(entropy)
        return entropy

    # RandomState(seed) starts from entropy, and at once replaces it.
    def note_reseeding(self: Any, _seed: object) -> None:
        start = self._seed_seq
        if start is not None and self.random_raw() == random.MT19937(start).random_raw():
            _entropy.discard(start.entropy)

    random.bit_generator.randbits = draw
    patching.before_method(random.MT19937, "_legacy_seeding", note_reseeding)
    patching.before(random, "seed", lambda seed=None: generator.before_seeding(seed))


def check() -> None:
    for generator in _generators:
        generator.check()
    if _entropy:
        tracker.untracked(f"{CHANCE} (numpy.random)")


def install() -> None:
    patching.when_imported("random", _patch_python)
    patching.when_imported("numpy.random", _patch_numpy)
