"""What the decorators accept, and that a refused one changes nothing."""

from __future__ import annotations

import abc
from typing import List, Optional, Tuple  # noqa: UP035

import ge.es.custom
import numpy as np
import pytest
from ge import _bridge
from ge.custom_op import (
    OpBackend,
    register_kernel,
    register_op,
    register_op_body,
    register_op_impl,
    registered_ops,
    unregister_op,
)
from ge.error import GeError
from ge.es import GraphBuilder
from ge.graph import DataType, Graph
from ge.graph import Tensor as Constant
from ge.runtime import Tensor, TensorDesc
from support.custom_ops import build
from support.models import assert_outputs, random

NAMES = {"List": List, "Optional": Optional, "Tuple": Tuple, "Constant": Constant}  # noqa: UP006


def state():
    return registered_ops(), _bridge.op_names(True)


def function(signature):
    namespace = {**NAMES, "D": TensorDesc, "DataType": DataType, "Tensor": Tensor}
    exec(f"def f{signature}: pass", namespace)
    return namespace["f"]


def test_every_kind_of_port_and_attribute_reaches_infer_meta_and_the_body():
    seen = []

    @register_op(op_type="Everything")
    def meta(
        x: TensorDesc, absent: TensorDesc | None, parts: list[TensorDesc], *, count: int,
        table: Constant, f: float = float("inf"), b: bool = True, s: str = "é",
        t: DataType = DataType.DT_INT32, ints: list[int] = [1], floats: list[float] = [0.1],  # noqa: B006
        bools: list[bool] = [], texts: list[str] = ["a"], types: list[DataType] = [],  # noqa: B006
        rows: list[list[int]] = [[1], []],  # noqa: B006
    ) -> tuple[TensorDesc, list[TensorDesc]]:  # fmt: skip
        seen.append(
            (absent, len(parts), table.data, f, b, s, t, ints, floats, bools, texts, types, rows)
        )
        return TensorDesc(None, t), [x] * count

    @register_op_body(op_type="Everything")
    def body(
        x, absent, parts, *, count, table, f, b, s, t, ints, floats, bools, texts, types, rows
    ):
        return table.sum(), [x + part for part in parts]

    builder = GraphBuilder("g")
    x = builder.create_input(0, name="x", shape=[3])
    table = Constant(np.array([2, 3], np.int16))
    made = ge.es.custom.Everything(x, None, [x, x * x], 2, count=2, table=table, bools=[False])
    model = build(builder.build_and_reset([made.y0, *made.y1]))
    x = random(3)
    assert_outputs(model.run({"x": x}), [np.int32(5), x + x, x + x * x])
    defaults = (
        float("inf"),
        True,
        "é",
        DataType.DT_INT32,
        [1],
        [0.1],
        [False],
        ["a"],
        [],
        [[1], []],
    )
    assert seen[-1] == (None, 2, [2, 3], *defaults)
    assert type(seen[-1][6]) is DataType


@pytest.mark.parametrize(
    ("signature", "mutates", "error", "message"),
    [
        ("(x) -> D", (), TypeError, "input 'x' must be annotated"),
        ("(x: int) -> D", (), TypeError, "attributes go after a"),
        ("(x: Optional[D] = None) -> D", (), TypeError, "cannot have a default"),
        ("(*x: D) -> D", (), TypeError, r"cannot take \*x"),
        ("(x: D, **rest: int) -> D", (), TypeError, r"cannot take \*\*rest"),
        ("(x: 'Missing') -> D", (), TypeError, "cannot be resolved"),
        ("(x: D, *, a) -> D", (), TypeError, "attribute 'a' must be annotated"),
        ("(x: D, *, a: List[Constant]) -> D", (), TypeError, "attribute 'a' must be annotated"),
        ("(x: D, *, a: float = 1) -> D", (), TypeError, "exactly float"),
        ("(x: D, *, a: int = True) -> D", (), TypeError, "exactly int"),
        ("(x: D, *, a: List[int] = (1,)) -> D", (), TypeError, "exactly List"),
        ("(x: D, *, a: Constant = None) -> D", (), TypeError, "cannot have a default"),
        ("(x: D)", (), TypeError, "return annotation"),
        ("(x: D) -> Optional[D]", (), TypeError, "return annotation"),
        ("(x: D) -> Tuple[D, ...]", (), TypeError, "return annotation"),
        ("(x: D) -> D", "x", TypeError, "mutates_args must be"),
        ("(x: D, y: D) -> Tuple[D, D]", ("x", ("y", 1)), TypeError, "mutates_args must be"),
        ("(x: D) -> D", ("z",), ValueError, "none of the inputs"),
        ("(x: D) -> D", (("x", 1),), ValueError, "needs output 1"),
        ("(x: D) -> Tuple[D, D]", ("x", "x"), ValueError, "repeats"),
        ("(x: List[D]) -> D", ("x",), ValueError, "both be lists"),
    ],
)
def test_a_bad_prototype_is_refused(signature, mutates, error, message):
    before = state()
    with pytest.raises(error, match=message):
        register_op(op_type="Bad", mutates_args=mutates)(function(signature))
    assert state() == before


@pytest.mark.parametrize(
    ("op_type", "definition", "error", "message"),
    [
        ("", function("(x: D) -> D"), TypeError, "non-empty string"),
        ("Bad", print, TypeError, "plain function"),
        ("Relu", function("(x: D) -> D"), ValueError, "a built-in op has that name"),
        ("Taken", function("(y: D) -> D"), ValueError, "is taken by f"),
    ],
)
def test_a_bad_registration_is_refused(op_type, definition, error, message):
    register_op(op_type="Taken")(function("(x: D) -> D"))
    before = state()
    with pytest.raises(error, match=message):
        register_op(op_type=op_type)(definition)
    assert state() == before


def test_registering_twice_changes_nothing_and_unregistering_undoes_it():
    empty, meta = state(), function("(x: D) -> D")
    assert register_op(op_type="Twice")(meta) is meta
    once = state()
    register_op(op_type="Twice")(meta)
    assert state() == once != empty
    graph = Graph.from_text("graph g(x: float32[2]) { y = Twice(x) return y }")
    unregister_op("Twice")
    assert state() == empty
    with pytest.raises(GeError, match="no longer loaded"):
        build(graph)


@pytest.mark.parametrize(
    ("method", "signature", "message"),
    [
        ("execute", "(self, *, gain)", r"must be \(self, x, \*, gain\)"),
        ("execute", "(self, x, gain)", "must be"),
        ("execute", "(self, x, *, gain, more)", "must be"),
        (
            "execute",
            "(self, x: Optional[Tensor], *, gain)",
            "'x' must be annotated ge.runtime.Tensor",
        ),
        ("execute", "(self, x, *, gain: int)", "'gain' must be annotated float"),
        ("execute", "(self, x, *, gain) -> int", "'return' must be annotated None"),
        ("declare_launch_args", "(self, x, *, gain)", r"must be \(self, x, y, \*, gain\)"),
        ("run", "(self)", "needs one of the methods"),
    ],
)
def test_an_implementation_must_fit_its_prototype(method, signature, message):
    register_op(op_type="Gain")(function("(x: D, *, gain: float) -> D"))
    with pytest.raises(TypeError, match=message):
        register_op_impl(op_type="Gain")(type("Impl", (), {method: function(signature)}))
    # Nothing of it is left, or this would be a second one.
    good = type("Impl", (), {"execute": function("(self, x: Tensor, *, gain: float) -> None")})
    register_op_impl(op_type="Gain")(good)
    with pytest.raises(ValueError, match="already has an implementation"):
        register_op_impl(op_type="Gain")(good)


def test_a_body_is_checked_when_its_prototype_arrives():
    register_op_body(op_type="Late")(function("(x, y)"))
    with pytest.raises(TypeError, match=r"must be \(x\)"):
        register_op(op_type="Late")(function("(x: D) -> D"))
    assert "Late" not in registered_ops()


def test_an_implementation_must_be_a_concrete_class():
    class Abstract(abc.ABC):
        @abc.abstractmethod
        def execute(self): ...

    for definition in (Abstract, function("(self)")):
        with pytest.raises(TypeError, match="concrete class"):
            register_op_impl(op_type="Any")(definition)


def test_kernels_cannot_be_mixed_with_a_plain_execute():
    with pytest.raises(TypeError, match="cannot be mixed"):

        class Mixed:
            def execute(self): ...

            @register_kernel(backend=OpBackend.HOST)
            def execute(self): ...  # noqa: F811
