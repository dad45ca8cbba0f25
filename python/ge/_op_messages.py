"""Generated from compiler/custom_ops/op_messages.h by tests/support/op_messages.py."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

if TYPE_CHECKING:
    from typing_extensions import NotRequired

Attr: TypeAlias = tuple[str, Any]


class PartKind(str, enum.Enum):
    PROTOTYPE = "prototype"
    BODY = "body"
    IMPLEMENTATION = "implementation"
    ONNX = "onnx"


class TensorValue(TypedDict):
    dtype: int
    dims: list[int]
    hex: str


class AttrDeclaration(TypedDict):
    name: str
    type: str
    default: NotRequired[Attr]


class Signature(TypedDict):
    op: str
    inputs: list[str]
    outputs: list[str]
    attrs: list[AttrDeclaration]
    aliases: list[tuple[int, int]]


class Part(TypedDict):
    kind: PartKind
    op: str
    where: str
    prototype: NotRequired[Signature]
    doc: str
    methods: list[str]
    opsets: list[int]
    target: str


class RequestKind(str, enum.Enum):
    CHECK = "check"
    INFER = "infer"
    TABLE = "table"
    OUTLINE = "outline"
    BODY = "body"
    PREPARE = "prepare"
    ONNX = "onnx"


Dim: TypeAlias = int | str


class TensorRef(TypedDict):
    dtype: int
    dims: list[Dim]
    addr: int


Port: TypeAlias = TensorRef | list[TensorRef] | None


class OpNode(TypedDict):
    inputs: list[Port]
    attrs: dict[str, Attr]


class CheckRequest(TypedDict):
    kind: Literal[RequestKind.CHECK]
    op: str
    prototype: Signature


class InferRequest(TypedDict):
    kind: Literal[RequestKind.INFER]
    op: str
    node: OpNode


class TableRequest(TypedDict):
    kind: Literal[RequestKind.TABLE]
    op: str
    node: OpNode
    cases: list[list[int]]


class OutlineRequest(TypedDict):
    kind: Literal[RequestKind.OUTLINE]
    op: str
    node: OpNode


class BodyRequest(TypedDict):
    kind: Literal[RequestKind.BODY]
    op: str
    node: OpNode
    result_types: list[int]


class PrepareRequest(TypedDict):
    kind: Literal[RequestKind.PREPARE]
    op: str
    node: OpNode
    outputs: list[Port]
    options: dict[str, str]


class OnnxNames(TypedDict):
    name: str
    inputs: list[str]
    outputs: list[str]


class OnnxRequest(TypedDict):
    kind: Literal[RequestKind.ONNX]
    op: str
    opset: int
    attrs: dict[str, Attr]
    names: NotRequired[OnnxNames]


Request: TypeAlias = (
    CheckRequest
    | InferRequest
    | TableRequest
    | OutlineRequest
    | BodyRequest
    | PrepareRequest
    | OnnxRequest
)


class CheckAnswer(TypedDict):
    pass


class PrepareAnswer(TypedDict):
    kernels: list[str]


class OnnxTarget(TypedDict):
    attrs: dict[str, Attr]
    input_counts: dict[str, int]
    output_counts: dict[str, int]
    graph: str


class OnnxAnswer(TypedDict):
    target: NotRequired[OnnxTarget]


class TermKind(str, enum.Enum):
    CONST = "const"
    SIZE = "size"
    SUM = "sum"
    PRODUCT = "product"
    DIV = "div"
    MOD = "mod"
    MIN = "min"
    MAX = "max"
    BROADCAST = "broadcast"
    EQUAL = "equal"
    LESS = "less"
    SELECT = "select"


TermRow: TypeAlias = tuple[TermKind, list[int]]


Row: TypeAlias = int


class EndingKind(str, enum.Enum):
    TYPES = "types"
    STEPS = "steps"
    RAISES = "raises"
    MALFORMED = "malformed"
    UNTRACEABLE = "untraceable"


class OutputType(TypedDict):
    dtype: int
    dims: list[int]


class GivesTypes(TypedDict):
    kind: Literal[EndingKind.TYPES]
    outputs: list[list[OutputType]]


class Step(TypedDict):
    op: str
    inputs: list[int]
    attrs: dict[str, Attr]
    sizes: list[Row]
    line: str


class GivesSteps(TypedDict):
    kind: Literal[EndingKind.STEPS]
    steps: list[Step]
    results: list[int]
    branches: str


class Raises(TypedDict):
    kind: Literal[EndingKind.RAISES]
    texts: list[str]
    values: list[Row]


class Malformed(TypedDict):
    kind: Literal[EndingKind.MALFORMED]
    problem: str


class Untraceable(TypedDict):
    kind: Literal[EndingKind.UNTRACEABLE]
    problem: str


Ending: TypeAlias = GivesTypes | GivesSteps | Raises | Malformed | Untraceable


class TracedPath(TypedDict):
    when: Row
    exact_if: NotRequired[Row]
    ending: Ending


class TraceAnswer(TypedDict):
    terms: list[TermRow]
    paths: list[TracedPath]


class Function(str, enum.Enum):
    INFER_META = "infer_meta"
    BODY = "body"
    EXECUTE = "execute"


class PythonStep(TypedDict):
    function: Function
    prototype: Signature
    attrs: dict[str, Attr]
    input_counts: list[int]


class CallRequest(TypedDict):
    inputs: list[Port]
    outputs: list[TensorRef]


class CallAnswer(TypedDict):
    outputs: list[OutputType]
