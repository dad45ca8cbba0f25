"""The expression style: hooks that take `inputs` and return tensors."""

from __future__ import annotations

import marshal
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, overload

from ge import _bridge
from ge._arguments import expect_index
from ge.error import GeError
from ge.es import GraphBuilder, TensorHolder
from ge.graph import Graph
from ge.passes._patterns import Pattern

_SCALARS = frozenset({int, float, bool, str, type(None)})


class PatternInputs:
    """The pattern's inputs, as `inputs[i]` or `inputs[:n]`."""

    __slots__ = ("_builder",)

    def __init__(self, builder: _PatternBuilder | _TapeBuilder, /) -> None:
        self._builder = builder

    @overload
    def __getitem__(self, key: int) -> TensorHolder: ...
    @overload
    def __getitem__(self, key: slice) -> list[TensorHolder]: ...
    def __getitem__(self, key: int | slice) -> TensorHolder | list[TensorHolder]:
        if type(key) is not slice:
            return self._builder.input(key)
        if key.stop is None or key.stop < 0:
            raise ValueError("say how many inputs there are, as in inputs[:3]")
        return [*map(self._builder.input, range(key.stop)[key])]

    def __iter__(self) -> NoReturn:
        raise TypeError("say how many inputs there are, as in a, b = inputs[:2]")


class _PatternBuilder(GraphBuilder):
    """Creates inputs as they are asked for."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._created: list[TensorHolder] = []
        self.touched: dict[int, TensorHolder] = {}

    def input(self, index: int) -> TensorHolder:
        while len(self._created) <= expect_index(index, "the index of an input"):
            self._created.append(self.create_input(len(self._created)))
        return self.touched.setdefault(index, self._created[index])


def _as_outputs(result: object, hook: str) -> Sequence[TensorHolder]:
    outputs: Sequence[Any] = result if isinstance(result, list | tuple) else [result]
    if not outputs or any(type(output) is not TensorHolder for output in outputs):
        raise TypeError(f"{hook} must return a TensorHolder or a list of them, not {result!r}")
    return outputs


def build_pattern(method: Callable[[PatternInputs], object], name: str) -> Pattern:
    """It captures the inputs that the method touched, and then its outputs."""
    builder = _PatternBuilder(name)
    outputs = _as_outputs(method(PatternInputs(builder)), "a @pattern method")
    pattern = Pattern(builder.build_and_reset(outputs))
    for tensor in [*(builder.touched[index] for index in sorted(builder.touched)), *outputs]:
        pattern.capture_tensor(tensor)
    return pattern


class _TapeBuilder(GraphBuilder):
    """Notes simple steps on a tape, and builds a graph from it only when one is needed.

    Most replacements are the same for every match, and comparing tapes costs far less than building
    graphs. A step's place on the tape is the id of its node: None is an input, a number a
    constant, and a tuple an op.
    """

    _expired = False

    def __init__(self, input_count: int) -> None:
        self._input_count = input_count
        self._tape: list[Any] | None = [None] * input_count

    def input(self, index: int) -> TensorHolder:
        if self._expired or type(index) is not int or not 0 <= index < self._input_count:
            self._graph()
            if expect_index(index, "the index of an input") >= self._input_count:
                raise IndexError(f"the pattern has {self._input_count} inputs, so no input {index}")
        return TensorHolder(self, (index, 0))

    def _graph(self) -> _bridge.Graph:
        if self._expired:
            raise GeError(
                "this tensor was lent to a replacement hook that has returned, so it has expired"
            )
        if (tape := self._tape) is not None:
            self._tape = None
            super().__init__("replacement")
            for node, step in enumerate(tape):
                if step is None:
                    self._handle.add_input(node, f"input_{node}")
                    self._input_indexes.add(node)
                elif type(step) is tuple:
                    op_type, inputs, attrs, output_count = step
                    super()._add_node(op_type, inputs, attrs, output_count, ())
                else:
                    super()._add_literal(step)
        return self._handle

    def _add_node(
        self,
        op_type: str,
        inputs: list[tuple[int, int] | None],
        attrs: dict[str, Any],
        output_count: int | None,
        subgraphs: Sequence[Graph],
    ) -> int:
        tape = self._tape
        # A list or a graph could change before the tape is played.
        if tape is None or subgraphs or not _SCALARS.issuperset(map(type, attrs.values())):
            return super()._add_node(op_type, inputs, attrs, output_count, subgraphs)
        tape.append((op_type, inputs, attrs, output_count))
        return len(tape) - 1

    def _add_literal(self, value: Any) -> tuple[int, int]:
        tape = self._tape
        if tape is None or (type(value) is not float and type(value) is not int):
            return super()._add_literal(value)
        tape.append(value)
        return len(tape) - 1, 0


class Replacements:
    """Turns what a replacement hook returns into a graph, for the matches of one pattern."""

    def __init__(self, pattern: Pattern) -> None:
        self._input_count = len(pattern._graph.input_nodes())
        self._last_tape = b""
        self._last_graph = pattern._graph

    def build(self, hook: Callable[[PatternInputs], object]) -> _bridge.Graph:
        builder = _TapeBuilder(self._input_count)
        try:
            result = hook(PatternInputs(builder))
            outputs = (
                (result,) if type(result) is TensorHolder else _as_outputs(result, "replacement")
            )
            ports = []
            for tensor in outputs:
                if builder._tape is None or tensor._builder is not builder:
                    return builder.build_and_reset(outputs)._handle
                ports.append(tensor._port)
            # Unlike ==, this tells 1 from 1.0 and 0.0 from -0.0. Version 2 ignores identity.
            tape = marshal.dumps((builder._tape, ports), 2)
            if tape != self._last_tape:
                self._last_graph = builder.build_and_reset(outputs)._handle
                self._last_tape = tape
            return self._last_graph
        finally:
            builder._tape = None
            builder._expired = True
