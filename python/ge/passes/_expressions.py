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

    __slots__ = ()

    @overload
    def __getitem__(self, key: int) -> TensorHolder: ...
    @overload
    def __getitem__(self, key: slice) -> list[TensorHolder]: ...
    def __getitem__(self, key: int | slice) -> TensorHolder | list[TensorHolder]:
        if type(key) is not slice:
            index = expect_index(key, "the index of an input")
            return self._take(slice(index, index + 1))[0]
        if key.stop is None or key.stop < 0:
            raise ValueError("say how many inputs there are, as in inputs[:3]")
        return self._take(key)

    def __iter__(self) -> NoReturn:
        raise TypeError("say how many inputs there are, as in a, b = inputs[:2]")

    def _take(self, part: slice) -> list[TensorHolder]:
        raise NotImplementedError


class _GrowingInputs(PatternInputs):
    __slots__ = ("_builder", "_created", "_touched")

    def __init__(self, builder: GraphBuilder) -> None:
        self._builder = builder
        self._created: list[TensorHolder] = []
        self._touched: set[int] = set()

    def _take(self, part: slice) -> list[TensorHolder]:
        while len(self._created) < part.stop:
            self._created.append(self._builder.create_input(len(self._created)))
        self._touched.update(range(part.stop)[part])
        return self._created[part]

    def touched(self) -> list[TensorHolder]:
        return [self._created[index] for index in sorted(self._touched)]


def _as_outputs(result: object, hook: str) -> Sequence[TensorHolder]:
    outputs: Sequence[Any] = result if isinstance(result, list | tuple) else [result]
    if not outputs or any(type(output) is not TensorHolder for output in outputs):
        raise TypeError(f"{hook} must return a TensorHolder or a list of them, not {result!r}")
    return outputs


def build_pattern(method: Callable[[PatternInputs], object], name: str) -> Pattern:
    """It captures the inputs that the method touched, and then its outputs."""
    builder = GraphBuilder(name)
    inputs = _GrowingInputs(builder)
    outputs = _as_outputs(method(inputs), "a @pattern method")
    pattern = Pattern(builder.build_and_reset(outputs))
    for tensor in [*inputs.touched(), *outputs]:
        pattern.capture_tensor(tensor)
    return pattern


class _TapeBuilder(GraphBuilder):
    """Notes simple steps on a tape, and builds a graph from it only when one is needed.

    Most replacements are the same for every match, and comparing tapes costs far less than building
    graphs. The inputs have the first ids, and each step has the next.
    """

    def __init__(self, input_ports: list[tuple[int, int]]) -> None:
        self._input_ports = input_ports
        self._tape: list[Any] | None = []
        self._expired = False

    def _graph(self) -> _bridge.Graph:
        if self._expired:
            raise GeError(
                "this tensor was lent to a replacement hook that has returned, so it has expired"
            )
        if (tape := self._tape) is not None:
            self._tape = None
            super().__init__("replacement")
            for index in range(len(self._input_ports)):
                self._handle.add_input(index, f"input_{index}")
                self._input_indexes.add(index)
            for step in tape:
                if type(step) is tuple:
                    super()._add_node(*step)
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
        tape.append((op_type, inputs, attrs, output_count, ()))
        return len(self._input_ports) + len(tape) - 1

    def _add_literal(self, value: Any) -> tuple[int, int]:
        tape = self._tape
        if tape is None or (type(value) is not float and type(value) is not int):
            return super()._add_literal(value)
        tape.append(value)
        return len(self._input_ports) + len(tape) - 1, 0


class _MatchedInputs(PatternInputs):
    __slots__ = ("_builder",)

    def __init__(self, builder: _TapeBuilder) -> None:
        self._builder = builder

    def _take(self, part: slice) -> list[TensorHolder]:
        builder = self._builder
        ports = builder._input_ports
        if part.stop > len(ports):
            raise IndexError(f"the pattern has {len(ports)} inputs, so no input {part.stop - 1}")
        if builder._expired:
            builder._graph()
        return [TensorHolder(builder, port) for port in ports[part]]


class Replacements:
    """Turns what a replacement hook returns into a graph, for the matches of one pattern."""

    def __init__(self, pattern: Pattern) -> None:
        self._input_ports = [(index, 0) for index in range(len(pattern._graph.input_nodes()))]
        self._last_tape = b""
        self._last_graph = pattern._graph

    def build(self, hook: Callable[[PatternInputs], object]) -> _bridge.Graph:
        builder = _TapeBuilder(self._input_ports)
        try:
            result = hook(_MatchedInputs(builder))
            outputs = (
                [result] if type(result) is TensorHolder else _as_outputs(result, "replacement")
            )
            if builder._tape is None or any(tensor._builder is not builder for tensor in outputs):
                return builder.build_and_reset(outputs)._handle
            # Unlike ==, this tells 1 from 1.0 and 0.0 from -0.0. Version 2 ignores identity.
            tape = marshal.dumps((builder._tape, [tensor._port for tensor in outputs]), 2)
            if tape != self._last_tape:
                self._last_graph = builder.build_and_reset(outputs)._handle
                self._last_tape = tape
            return self._last_graph
        finally:
            builder._tape = None
            builder._expired = True
