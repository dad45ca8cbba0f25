"""Shape programs, as RT2 runs them, against plain calls of the infer_meta that they came from."""

import math
import random

import numpy as np
import pytest
from ge import rt2
from ge.custom_op import register_op, unregister_op
from ge.error import GeError
from ge.graph import DataType
from ge.runtime import TensorDesc
from support.custom_ops import build, build_library
from support.programs import write

LARGEST = 2**40  # Of a result that is compared.


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """The op does nothing: its tensors are empty, so that any size is cheap."""
    folder = tmp_path_factory.mktemp("probe")
    source = """
        #include "omkit_op.h"
        static const char* Run(OmkitCall* call) { return 0; }
        const OmkitOp* omkit_ops_v1(void) {
          static const OmkitOp ops[] = {{.type = "Probe", .run = Run}, {0}};
          return ops;
        }"""
    return build_library(write(folder / "probe.c", source), folder / "probe.so")


def define(source):
    """`source` defines size(n, m). The op's two outputs show the result, and its negation."""
    namespace = {"__name__": "generated", "math": math, "np": np}
    exec(compile(source, write("generated.py", source).resolve(), "exec"), namespace)
    size = namespace["size"]

    @register_op(op_type="Probe")
    def probe(a: TensorDesc, b: TensorDesc) -> tuple[TensorDesc, TensorDesc]:
        value = size(a.shape.origin_shape.dims[0], b.shape.origin_shape.dims[0])
        dims = ([max(side, 0), 0] for side in (value, -value))
        return tuple(TensorDesc(shape, DataType.DT_FLOAT) for shape in dims)

    globals()["generated_size"] = size  # Tracing finds a module's helpers through its globals.
    return size


def compile_probe(library, **options):
    graph = "graph g(a: float32[N,0], b: float32[M,0]) { y, z = Probe(a, b) return y, z }"
    return build(graph, op_library=library, **options)


def check(model, size, points):
    """Returns how many of the points the function accepted."""
    accepted = 0
    for n, m in points:
        feeds = {"a": np.empty((n, 0), np.float32), "b": np.empty((m, 0), np.float32)}
        try:
            expected = size(n, m)
        except (ValueError, ZeroDivisionError, AssertionError) as error:
            with pytest.raises(rt2.Error, match=type(error).__name__) as refusal:
                model.run(feeds)
            assert isinstance(error, ZeroDivisionError) or str(error) in str(refusal.value)
            continue
        if abs(expected) < LARGEST:
            positive, negative = model.run(feeds)
            assert len(positive) - len(negative) == expected, (n, m)
            accepted += 1
    return accepted


class Functions:
    """Random functions of two sizes."""

    INTS = (
        "({} + {})", "({} - {})", "({} * {c})", "({} // {c})", "({} % {c})", "({} // -{c})",
        "({} // {})", "({} % {})", "min({}, {})", "max({}, {}, {c})", "abs({})", "-{}",
        "math.ceil({} / {c})", "math.floor({} / {c} + 0.5)", "int({} / {c})", "round({} / {c})",
        "int({} * {f})", "math.ceil({} * {f})", "round({} * {f})", "int({} / {f})",
        "math.ceil({} / {})", "math.prod([{}, {c}])", "({} if {} > {c} else {})",
        "({} & ~7)", "({} >> 2)", "({} < {})", "divmod({}, {c})[1]", "({} or {c})", "(n * m)",
    )  # fmt: skip
    FLOATS = (0.5, 1.5, 0.7, 1.1, 0.1, 0.35, 2 / 3, float(np.float32(0.3)))

    def __init__(self, seed):
        self.random = random.Random(seed)

    def term(self, depth):
        choose = self.random.choice
        if depth == 0:
            return choose(["n", "m", "n", "m", str(self.random.randrange(12))])
        form = choose(self.INTS)
        operands = [self.term(self.random.randrange(depth)) for _ in range(form.count("{}"))]
        return form.format(*operands, c=self.random.randrange(1, 12), f=choose(self.FLOATS))

    def condition(self):
        relation = self.random.choice(["<", "<=", "==", "!=", ">", ">="])
        return f"{self.term(2)} {relation} {self.term(1)}"

    def source(self):
        lines = ["def size(n, m):"]
        for _ in range(self.random.randrange(3)):
            action = self.random.choice(
                [
                    f"return 0 + {self.term(2)}",
                    f"n = 0 + {self.term(2)}",
                    "raise ValueError(f'no {n}')",
                ]
            )
            lines += [f"    if {self.condition()}:", f"        {action}"]
        return "\n".join([*lines, f"    return 0 + {self.term(3)}", ""])


def points(seed):
    generator = random.Random(seed)
    grid = [(n, m) for n in range(14) for m in range(14)]
    return grid + [(generator.randrange(3000), generator.randrange(300)) for _ in range(60)]


@pytest.mark.parametrize("first_seed", range(0, 150, 50))
def test_generated_functions_agree_with_plain_calls(library, first_seed):
    compared = 0
    for seed in range(first_seed, first_seed + 50):
        source = Functions(seed).source()
        print(source)
        size = define(source)
        try:
            model = compile_probe(library)
        except GeError as error:
            # It may be refused only for raising at every size, as each form above can be traced.
            assert "ValueError" in str(error) or "ZeroDivisionError" in str(error)
            for n, m in points(seed):
                with pytest.raises((ValueError, ZeroDivisionError)):
                    size(n, m)
        else:
            compared += check(model, size, points(seed)) > 0
        unregister_op("Probe")
    assert compared >= 40


def function(body):
    return "def size(n, m):\n" + "".join(f"    {line}\n" for line in body.split("\n"))


@pytest.mark.parametrize(
    "body",
    [
        "return int(n * 0.7) + 10000 * math.ceil(m * 1.1)",
        "return math.floor((n + 2 - 3) / 2 + 1) + round(m / 2) + round(n, -1)",
        "return int(n / 0.07) - int(-n * 0.29) + int(n // 2.5 + n % 0.75)",
        "print(f'sizes {n} and', [m])\nreturn n + m",
        "return 1 << (n - 1).bit_length()",
        "return [5, 7, 11][n % 3] + (n | 5) + (m ^ 6) + n**2",
        "return int(np.ceil(n / 4)) + int(np.prod([n, m, 3])) + np.maximum(n, 4)",
        "return m if ~(np.maximum(n, 0) == 1111) else int(np.less(n, 2000) + np.less(m, 2000))",
        "while n > 1:\n    n, m = n // 2, m + 1\nreturn m",
        "return n if isinstance(n, int) and type(m) is int and not isinstance(n, float) else 0",
        "return -1 if n < 0 else n + (n in (3, 5)) + (m < float('inf')) + (n < 7.3)",
        "if n > m:\n    raise ValueError('%d is over %d' % (n, m))\nreturn m - n",
        "assert n % 4 == 0, f'{n} is no multiple of four'\nreturn n",
        "return min(n, 10**30) + (m < 2**70) + (n == -(2**64)) + (m > 1e30)",
        "return n**5 // 2**20 if n < 9 else m",  # It overflows at some of the samples.
        "try:\n    return m // n\nexcept ZeroDivisionError:\n    return 7",
    ],
)
def test_python_idioms_trace(library, body):
    size = define(function(body))
    assert check(compile_probe(library), size, [*points(0), *((n, n) for n in range(1200))])


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return len(range(n))", "needs the value"),
        ("return len([0] * n)", "needs the value"),
        ("return math.gcd(n, 12)", "needs the value"),
        ("return int(math.sqrt(n))", "needs the value"),
        ("return int(n / 49 * 49)", "no exact form"),
        ("return int(n**0.5)", "no exact form"),
        ("return {1: 5}.get(n, 0)", "as a key"),
        ("return len(str(n))", "makes text"),
        ("return len(n.to_bytes(8, 'big'))", ".to_bytes"),
        ("return n if n != 987654321 else len(range(m))", "needs the value"),
        ("try: return len(range(n))\nexcept BaseException: return 1", "needs the value"),
        ("return (n + 2**64) % 7", "does not fit in 64 bits"),
        ("return 1 if n * m > 2**63 - 1 else 2", "does not fit in 64 bits"),
        ("try: return n * 2**40 * 2**40 % 7\nexcept BaseException: return 1", "overflows 64 bits"),
        ("while n > 3: n -= 3\nreturn n", "loops"),
        ("return sum(n % i == 0 for i in range(2, 30))", "branches"),
    ],
)
def test_what_cannot_be_traced_is_refused_with_its_line(library, body, reason):
    define(function(body))
    with pytest.raises(GeError) as refusal:
        compile_probe(library)
    message = str(refusal.value)
    assert reason in message
    assert f"generated.py:2: {body.splitlines()[0]}" in message
    assert "--input_shape" in message and "--allow_python_runtime" in message


@pytest.mark.parametrize(
    "body",
    [
        "import builtins\nreturn n + (builtins.type(n) is builtins.int)",
        "import json\ntry: json.dumps(n)\nexcept TypeError: return 0\nreturn n",
        "size.calls = getattr(size, 'calls', 0) + 1\nreturn n + size.calls",
        "if len(str(n)) > 3:\n    raise ValueError('too long')\nreturn n",
    ],
)
def test_a_function_that_tells_a_trace_from_a_call_is_refused(library, body):
    define(function(body))
    with pytest.raises(GeError, match="a plain call gives"):
        compile_probe(library)


def test_float_arithmetic_refuses_a_size_past_its_exact_range(library):
    define(function("return int(n * m * 0.7) // 2**20"))
    feeds = {name: np.empty((2**24, 0), np.float32) for name in "ab"}
    with pytest.raises(rt2.Error, match="too large for its float arithmetic"):
        compile_probe(library).run(feeds)


UNTRACEABLE = function("if n == 4:\n    raise ValueError(f'not {n}')\nreturn math.gcd(n, m)")


@pytest.mark.parametrize(
    ("options", "accepted"),
    [
        ({"input_shape": "a:0~255,0;b:6~9,0"}, [(n, m) for n in range(256) for m in range(6, 10)]),
        ({"input_shape": "a:12,0;b:18,0"}, [(12, 18)]),
        (
            {"input_shape": "a:-1,0;b:-1,0", "dynamic_dims": "4,6;3000,45;7,70000"},
            [(4, 6), (3000, 45), (7, 70000)],
        ),
    ],
)
def test_a_function_that_cannot_be_traced_is_tabulated(library, options, accepted):
    size = define(UNTRACEABLE)
    model = compile_probe(library, **options)
    assert check(model, size, accepted)
    rt2.Model("model.om", allow_embedded_code=True)  # It needs no consent to Python.


def test_a_range_that_is_too_wide_for_a_table_is_refused(library):
    define(UNTRACEABLE)
    with pytest.raises(GeError, match="at most 1024 shapes"):
        compile_probe(library, input_shape="a:0~40,0;b:0~40,0")


def test_the_way_out_calls_infer_meta_at_run_time(library):
    size = define(UNTRACEABLE)
    assert check(compile_probe(library, allow_python_runtime=1), size, points(0))
