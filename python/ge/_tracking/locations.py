"""Proves that a module uses the place where it lies only to read the files around it.

Then its results hold in any checkout whose files are the same. No watcher can follow the text of
`__file__`, so this reads the source, and whatever it does not recognise ties a result to the place.
"""

import ast
from collections import Counter
from typing import NamedTuple

# Where an instruction ends and, for the step of a loop, begins: nested loops may end together.
Site = tuple[int | None, ...]

# Stands for the text of exceptions, as if it were a variable. No source can name it.
ERRORS = "<errors>"

_CONVERTERS = {"pathlib.Path", "str", "os.fspath"} | {
    f"os.path.{name}" for name in ("abspath", "normpath", "realpath")
}
_READERS = {"open", "io.open", "gzip.open", "os.listdir", "os.stat", "onnx.load"} | {
    *(f"os.path.{name}" for name in ("exists", "getsize", "isdir", "isfile")),
    *(f"numpy.{name}" for name in ("fromfile", "genfromtxt", "load", "loadtxt")),
}
_READING_METHODS = {"exists", "is_dir", "is_file", "open", "read_bytes", "read_text", "stat"}
_PARSERS = {"csv", "json", "list", "next", "numpy", "onnx", "pickle", "tomllib", "yaml"}
_PATH_EDITS = {"sys.path.append", "sys.path.insert"}
# The other ways to learn where something lies, or to reach a variable without naming it.
_REVEALING_WORDS = {
    *("__file__", "__path__", "__spec__", "__loader__", "__cached__", "__globals__", "__code__"),
    *("_getframe", "tb_frame", "gi_frame", "gi_code", "co_filename", "pathname", "origin"),
    "submodule_search_locations",
}
_REVEALING_NAMES = (
    *("globals.", "locals.", "vars.", "eval.", "exec.", "runpy.", "pkgutil.", "traceback."),
    *("inspect.get", "inspect.stack.", "inspect.currentframe.", "importlib.resources.", "site."),
    *("sys.path", "sys.exec", "sys.prefix.", "sys.base_", "sysconfig.", "ge.passes.get_reg"),
)


class _Place(NamedTuple):
    """A path, as so many steps up from the module's file and then so many down."""

    up: int = 0
    down: int = 0

    @property
    def has_own_name(self) -> bool:
        return self.down > 0 or self.up == 0

    def walk(self, path: str) -> "_Place":
        up, down = self
        for step in path.split("/"):
            if step == "..":
                up, down = (up, down - 1) if down else (up + 1, 0)
            elif step not in ("", ".", "**"):
                down += 1
        return _Place(up, down)


def _spelling(*parts: ast.AST) -> str | None:
    """Text that begins with a literal, with a question mark for each piece that is computed."""
    texts = [
        part.value if isinstance(part, ast.Constant) and isinstance(part.value, str) else None
        for whole in parts
        for part in (whole.values if isinstance(whole, ast.JoinedStr) else [whole])
    ]
    return "".join(text or "?" for text in texts) if texts and texts[0] else None


class Uses:
    def __init__(self, source: bytes) -> None:
        self.sites: dict[Site, int] = {}  # Reads of such paths, with their steps up.
        self.search_folders: set[int] = set()  # The steps up of those that join sys.path.
        self.variables: set[str] = set()  # The global ones that hold such paths.
        self.mentions: set[str] = set()  # Names by which it could reach another module's.

        nodes = list(ast.walk(ast.parse(source)))
        self._parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self._loads: dict[str, list[ast.AST]] = {}
        self._bindings: Counter[str] = Counter()
        self._imports: dict[str, str] = {}
        self._excused: set[ast.AST] = set()
        for node in nodes:
            self._index(node)
        own = self._loads.get("__file__", [])
        self.shows_own_place = not all(self._is_safe(node, _Place()) for node in own)
        self.shows_any_place = any(map(self._reveals, nodes))

    def _index(self, node: ast.AST) -> None:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            self._loads.setdefault(node.id, []).append(node)
        elif isinstance(node, ast.alias):
            package = getattr(self._parents[node], "module", None)
            name = node.name if node.asname or package else node.name.partition(".")[0]
            self._imports[node.asname or name] = f"{package}.{name}" if package else name
            if not f"{package}.".startswith("ge."):
                self.mentions.add(node.name)
        elif isinstance(node, ast.Constant) and str(node.value).isidentifier():
            self.mentions.add(str(node.value))
        elif isinstance(node, ast.Attribute):
            if getattr(node.value, "id", None) not in ("os", "sys"):
                self.mentions.add(node.attr)
        elif isinstance(node, ast.Global):
            self._bindings.update(node.names)
        elif not isinstance(node, ast.keyword):
            if isinstance(node, ast.ExceptHandler) and node.name:
                self.mentions.add(ERRORS)
            self._bindings.update(
                getattr(node, f) for f in ("id", "arg", "name") if hasattr(node, f)
            )

    def _full_name(self, node: ast.AST) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._full_name(node.value)}.{node.attr}"
        if isinstance(node, ast.Name) and node.id not in self._bindings:
            return self._imports.get(node.id, node.id)
        return "?"

    def _reveals(self, node: ast.AST) -> bool:
        if isinstance(node, ast.alias):
            return node.name in _REVEALING_WORDS
        if isinstance(node, ast.Constant):
            return node.value in _REVEALING_WORDS and "_" in str(node.value)
        word = getattr(node, "attr", getattr(node, "id", None))
        if word is None or node in self._excused or self._full_name(node) == "__file__":
            return False
        is_word = word in _REVEALING_WORDS and (isinstance(node, ast.Attribute) or "__" in word)
        return is_word or (self._full_name(node) + ".").startswith(_REVEALING_NAMES)

    def _read(self, node: ast.AST, place: _Place, *, in_loop: bool = False) -> bool:
        assert isinstance(node, (ast.expr, ast.stmt))
        start = (node.lineno, node.col_offset) if in_loop else ()
        self.sites[(node.end_lineno, node.end_col_offset, *start)] = place.up
        return True

    def _is_safe_read(self, call: ast.Call, place: _Place) -> bool:
        """A file that is open knows its path."""
        match self._parents[call]:
            case ast.withitem(optional_vars=ast.Name(id=name)) | ast.Assign([ast.Name(id=name)]):
                uses = self._loads.get(name, [])
            case _:
                uses = [call]
        is_open = self._full_name(call.func).endswith("open")
        return not (is_open and any(map(self._may_ask_name, uses))) and self._read(call, place)

    def _may_ask_name(self, file: ast.AST) -> bool:
        user = self._parents[file]
        if isinstance(user, ast.Call):
            return self._full_name(user.func).partition(".")[0] not in _PARSERS
        return getattr(user, "attr", "") == "name"

    def _is_safe(self, node: ast.AST, place: _Place) -> bool:
        """Whether all that becomes of the path in `node` is recognised."""
        parent = self._parents[node]
        match parent:
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                return self._is_safe_in(target, place)
            case ast.BinOp(left=left, op=ast.Div(), right=right) if left is node:
                return self._is_safe_below(parent, place, [right])
            case ast.BinOp(left=left, op=ast.Add(), right=right) if left is node:
                return self._is_safe_with(parent, place, _spelling(right))
            case ast.FormattedValue(conversion=-1, format_spec=None):
                text = self._parents[parent]
                if isinstance(self._parents.get(self._parents[text]), ast.Raise):
                    self.variables.add(ERRORS)
                    return True
                first, *rest = ast.iter_child_nodes(text)
                return first is parent and self._is_safe_with(text, place, _spelling(*rest))
            case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[folders]):
                self._excused.add(folders)
                return self._full_name(folders) == "sys.path"
            case ast.Attribute():
                return self._is_safe_attribute(parent, place)
            case ast.Call(args=[first, *_]):
                return self._is_safe_argument(parent, first is node, place)
        return False

    def _is_safe_in(self, target: ast.AST, place: _Place) -> bool:
        if not isinstance(target, ast.Name) or self._bindings[target.id] != 1:
            return False
        scope: ast.AST = target
        while not isinstance(scope, (ast.Module, ast.ClassDef, ast.FunctionDef, ast.comprehension)):
            scope = self._parents[scope]
        # A dataclass or an enum shows its fields unasked, and an import binds names too.
        if isinstance(scope, ast.ClassDef) or target.id in self._imports or "*" in self.mentions:
            return False
        if isinstance(scope, ast.Module):
            self.variables.add(target.id)
        return all(self._is_safe(use, place) for use in self._loads.get(target.id, []))

    def _is_safe_with(self, node: ast.AST, place: _Place, ending: str | None) -> bool:
        if ending is None or not (ending.startswith("/") or place.has_own_name):
            return False
        return self._is_safe(node, place.walk(ending.partition("/")[2]))

    def _is_safe_below(self, node: ast.AST, place: _Place, names: list[ast.expr]) -> bool:
        # A name that is computed could be absolute, and take the place of all before it.
        texts = [_spelling(name) or "/" for name in names]
        if any(text.startswith("/") for text in texts):
            return False
        return self._is_safe(node, place.walk("/".join(texts)))

    def _is_safe_argument(self, call: ast.Call, is_first: bool, place: _Place) -> bool:
        function = self._full_name(call.func)
        if function in _PATH_EDITS and isinstance(call.func, ast.Attribute):
            self._excused |= {call.func, call.func.value}
            self.search_folders.add(place.up)
            return True
        if not is_first:
            return False
        if function in _READERS or function.endswith(".depends_on"):
            return self._is_safe_read(call, place)
        if function == "os.path.basename":
            return place.has_own_name
        if function == "glob.glob":
            return self._are_safe(call, place)
        if function == "os.path.dirname":
            return self._is_safe(call, place.walk(".."))
        if function in _CONVERTERS or function == "os.path.join":
            return self._read(call, place) and self._is_safe_below(call, place, call.args[1:])
        return False

    def _is_safe_attribute(self, node: ast.Attribute, place: _Place) -> bool:
        user = self._parents[node]
        match node.attr, user:
            case "name" | "stem" | "suffix", _:
                return place.has_own_name
            case "parent", _:
                return self._is_safe(node, place.walk(".."))
            case "parents", ast.Subscript(slice=ast.Constant(value=int(level))):
                return self._is_safe(user, place.walk("../" * (level + 1)))
            case "resolve" | "absolute" | "joinpath", ast.Call(args=names):
                return self._read(user, place) and self._is_safe_below(user, place, names)
            case "with_name", ast.Call():
                return self._is_safe(user, place.walk("../*"))
            case "with_suffix", ast.Call():
                return place.has_own_name and self._is_safe(user, place)
            case "glob" | "rglob" | "iterdir", ast.Call(args=patterns):
                return self._are_safe(user, place.walk(_spelling(*patterns) or "*"))
            case method, ast.Call(func=function) as call if function is node:
                return method in _READING_METHODS and self._is_safe_read(call, place)
        return False

    def _are_safe(self, listing: ast.AST, place: _Place) -> bool:
        """For paths that come one by one, from a generator that reads as it is consumed."""
        self._read(listing, place)
        match user := self._parents[listing]:
            case ast.Call(func=function, keywords=[]):
                is_eager = self._full_name(function) in ("sorted", "list")
                return is_eager and self._are_safe(user, place)
            case ast.For() | ast.comprehension() if user.iter is listing:
                whole = user if isinstance(user, ast.For) else self._parents[user]
                # Pythons differ in which they give as the step's place. Clauses share the whole.
                self._read(listing, place, in_loop=True)
                if len(getattr(whole, "generators", ())) < 2:
                    self._read(whole, place, in_loop=True)
                return self._is_safe_in(user.target, place)
        return False
