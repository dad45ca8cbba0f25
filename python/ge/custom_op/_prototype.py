"""From the signature of an `infer_meta` function to the op's prototype."""

from __future__ import annotations

import inspect
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

from ge._op_messages import AttrDeclaration, Part, PartKind, Signature
from ge._op_registry import Registration
from ge.custom_op import _attributes
from ge.graph import _attribute_types
from ge.runtime import TensorDesc

REQUIRED, OPTIONAL, DYNAMIC = "", "?", "*"


@dataclass(frozen=True)
class Port:
    name: str
    arity: str

    @staticmethod
    def spelled(spelling: str) -> Port:
        name = spelling.rstrip(OPTIONAL + DYNAMIC)
        return Port(name, spelling[len(name) :])

    def annotation(self, cls: str) -> str:
        return {REQUIRED: cls, OPTIONAL: f"Optional[{cls}]", DYNAMIC: f"List[{cls}]"}[self.arity]


@dataclass(frozen=True)
class Prototype:
    op_type: str
    inputs: list[Port]
    outputs: list[Port]
    attrs: list[AttrDeclaration]
    aliases: list[tuple[int, int]]  # Pairs of an output and the input that it overwrites.

    def signature(self) -> Signature:
        return {
            "op": self.op_type,
            "inputs": [port.name + port.arity for port in self.inputs],
            "outputs": [port.name + port.arity for port in self.outputs],
            "attrs": self.attrs,
            "aliases": self.aliases,
        }

    @staticmethod
    def from_signature(encoded: Signature) -> Prototype:
        inputs, outputs = (
            [*map(Port.spelled, side)] for side in (encoded["inputs"], encoded["outputs"])
        )
        attrs = [attr.copy() for attr in encoded["attrs"]]
        for attr in attrs:
            if "default" in attr:  # C++ spells floats in its own way.
                attr["default"] = _attributes.encode(
                    _attributes.decode(attr["default"]), attr["type"]
                )
        aliases = [(output, source) for output, source in encoded["aliases"]]
        return Prototype(encoded["op"], inputs, outputs, attrs, aliases)


class PythonOp(Registration):
    kind = PartKind.PROTOTYPE

    def __init__(self, op_type: str, function: Any, mutates_args: Any) -> None:
        super().__init__(op_type, function)
        require_plain_function(function, "@register_op")
        self.prototype = _read_prototype(op_type, function, mutates_args)

    def describe(self) -> Part:
        summary = (inspect.getdoc(self.definition) or "").partition("\n")[0]
        return super().describe() | {"doc": summary, "prototype": self.prototype.signature()}


def require_plain_function(function: Any, decorator: str) -> None:
    unusual = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
    if not inspect.isfunction(function) or function.__code__.co_flags & unusual:
        raise TypeError(f"{decorator} takes a plain function, not {function!r}")


def parameters_of(function: Callable[..., Any]) -> tuple[list[Parameter], list[Parameter]]:
    """The positional parameters, and the keyword-only ones."""
    parameters = inspect.signature(function).parameters.values()
    for parameter in parameters:
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            raise TypeError(
                f"{function.__qualname__} cannot take {str(parameter).partition(':')[0]}; "
                "name each input and attribute, and take a list for a dynamic input"
            )
    keywords = [parameter for parameter in parameters if parameter.kind is Parameter.KEYWORD_ONLY]
    return [parameter for parameter in parameters if parameter not in keywords], keywords


def annotations_of(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        # Given the function itself, Python 3.10 would make what defaults to None an Optional.
        bare = types.SimpleNamespace(__annotations__=function.__annotations__, __wrapped__=function)
        return typing.get_type_hints(bare)
    except (NameError, AttributeError, SyntaxError) as error:
        raise TypeError(
            f"the annotations of {function.__qualname__} cannot be resolved: {error}; "
            "import their names at the top of the module"
        ) from None


def arity_named_by(annotation: Any, cls: type) -> str | None:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is cls:
        return REQUIRED
    if origin in (typing.Union, types.UnionType) and set(arguments) == {cls, type(None)}:
        return OPTIONAL
    return DYNAMIC if origin is list and arguments == (cls,) else None


def _read_prototype(op_type: str, function: Callable[..., Any], mutates_args: Any) -> Prototype:
    positional, keywords = parameters_of(function)
    hints = annotations_of(function)
    try:
        inputs = [_read_input(parameter, hints.get(parameter.name)) for parameter in positional]
        attrs = [_read_attr(parameter, hints.get(parameter.name)) for parameter in keywords]
        outputs = _read_outputs(hints.get("return"))
        aliases = _read_aliases(mutates_args, inputs, outputs)
    except (TypeError, ValueError) as error:
        raise type(error)(f"op '{op_type}': {error}") from None
    return Prototype(op_type, inputs, outputs, attrs, aliases)


def _read_input(parameter: Parameter, annotation: Any) -> Port:
    arity = arity_named_by(annotation, TensorDesc)
    if arity is None:
        raise TypeError(
            f"the input '{parameter.name}' must be annotated TensorDesc, Optional[TensorDesc] or "
            "List[TensorDesc], with TensorDesc from ge.runtime; attributes go after a *"
        )
    if parameter.default is not Parameter.empty:
        raise TypeError(
            f"the input '{parameter.name}' cannot have a default; "
            "an Optional[TensorDesc] is None when it is absent"
        )
    return Port(parameter.name, arity)


def _read_attr(parameter: Parameter, annotation: Any) -> AttrDeclaration:
    name, default = parameter.name, parameter.default
    type_name = _attribute_types.type_named_by(annotation)
    if type_name is None:
        choices = ", ".join(_attribute_types.TYPES)
        raise TypeError(f"the attribute '{name}' must be annotated with one of {choices}")
    if default is Parameter.empty:
        return {"name": name, "type": type_name}
    if type_name == "Tensor":
        raise TypeError(f"the Tensor attribute '{name}' cannot have a default")
    if not _attribute_types.has_type(default, type_name):
        raise TypeError(f"the default of '{name}' must be exactly {type_name}, not {default!r}")
    return {"name": name, "type": type_name, "default": _attributes.encode(default, type_name)}


def _read_outputs(annotation: Any) -> list[Port]:
    if annotation is type(None):
        return []
    several = typing.get_origin(annotation) is tuple
    parts = typing.get_args(annotation) if several else (annotation,)
    arities = [arity_named_by(part, TensorDesc) for part in parts]
    if not arities or not set(arities) <= {REQUIRED, DYNAMIC}:
        raise TypeError(
            "the return annotation must be None, TensorDesc, List[TensorDesc], "
            "or a Tuple of the last two"
        )
    return [Port(f"y{i}" if several else "y", arity or "") for i, arity in enumerate(arities)]


def _is_named_pair(entry: Any) -> bool:
    return isinstance(entry, tuple | list) and [type(part) for part in entry] == [str, int]


def _read_aliases(
    mutates_args: Any, inputs: list[Port], outputs: list[Port]
) -> list[tuple[int, int]]:
    is_sequence = isinstance(mutates_args, tuple | list)
    if is_sequence and all(isinstance(entry, str) for entry in mutates_args):
        pairs = [(name, output) for output, name in enumerate(mutates_args)]
    elif is_sequence and all(_is_named_pair(entry) for entry in mutates_args):
        pairs = list(mutates_args)
    else:
        raise TypeError(
            "mutates_args must be input names, as in ('a', 'b'), or else pairs of an input's name "
            f"and an output's number, as in (('a', 2),); it is {mutates_args!r}"
        )
    names = [port.name for port in inputs]
    aliases: list[tuple[int, int]] = []
    for name, output in pairs:
        if name not in names:
            raise ValueError(f"mutates_args names '{name}', which is none of the inputs {names}")
        if not 0 <= output < len(outputs):
            raise ValueError(f"mutates_args needs output {output}, but there are {len(outputs)}")
        if any(output == taken or name == names[source] for taken, source in aliases):
            raise ValueError(f"mutates_args repeats '{name}' or output {output}")
        if (inputs[names.index(name)].arity == DYNAMIC) != (outputs[output].arity == DYNAMIC):
            raise ValueError(f"'{name}' and output {output} must both be lists, or neither")
        aliases.append((output, names.index(name)))
    return aliases
