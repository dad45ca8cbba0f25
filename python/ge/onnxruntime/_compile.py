"""From an ONNX model and atc's flags to a loaded OM, by way of the cache."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

from ge import _bridge, _stand_in, pyatc
from ge.error import GeError
from ge.onnxruntime._errors import Fail, InvalidArgument, for_code
from ge.onnxruntime._om_cache import OmCache
from ge.onnxruntime._options import SessionOptions
from ge.onnxruntime._source import OnnxSource
from ge.rt2 import Error, Model

_FAILURE = re.compile(r"^ATC run failed.*\nE(\d{5}): (?s:(.*))", re.MULTILINE)
_INSPECTS = re.compile(r"--(explain|verify)")
_ASKS_FOR_OUTPUT = re.compile(r"--(explain|verify|max_error|target|py_|pass_)")
_IO_FAILURE = 90001
_CODES = {10001: 0, 19999: 11}  # GE's numbers. The others are 90000 and the code.


def _find(key: str, needs: _bridge.CompileNeeds, cache: OmCache) -> Path | None:
    if not needs.plugins:
        return cache.find(key)
    python_path = os.fsencode(_stand_in.removed_from(os.environ).get("PYTHONPATH", ""))
    with cache.digests() as known:
        return cache.find_by_receipt(key, lambda receipt: needs.holds(receipt, python_path, known))


class Compiler:
    def __init__(self, source: OnnxSource, options: SessionOptions) -> None:
        self._source, self._options = source, options

    def load(self, flags: Sequence[str], load_om: Callable[[Path], Model]) -> Model:
        flags = ["--export_compile_stat=0", *flags]
        try:
            needs = _bridge.CompileNeeds([os.fsencode(flag) for flag in flags])
        except (ValueError, GeError) as error:
            raise InvalidArgument(f"in the flags for atc: {error}") from None
        is_settled = needs.files is not None and not any(map(_INSPECTS.match, flags))
        if is_settled and (needs.reads_cache or needs.writes_cache):
            try:
                if model := self._load_through_cache(flags, needs, load_om):
                    return model
            except OSError as error:
                self._warn_uncached(error)
        with tempfile.TemporaryDirectory(prefix="omkit-") as folder:
            return load_om(self._compile(flags, Path(folder)))

    def _load_through_cache(
        self, flags: Sequence[str], needs: _bridge.CompileNeeds, load_om: Callable[[Path], Model]
    ) -> Model | None:
        if not needs.cache_folder:
            raise OSError("there is no home folder; set ATC_CACHE_DIR")
        try:
            cache = OmCache(needs.cache_folder, needs.cache_limit, needs.writes_cache)
        except FileNotFoundError:
            if needs.writes_cache:
                raise
            return None
        key = self._key(flags, needs, cache)

        def load_cached() -> Model | None:
            if needs.reads_cache and (om := _find(key, needs, cache)):
                with contextlib.suppress(Error):  # It is damaged, or has just been evicted.
                    return load_om(om)
            return None

        if (model := load_cached()) or not needs.writes_cache:
            return model
        with cache.locked(key):
            if model := load_cached():
                return model
            with cache.workplace(key) as folder:
                receipt = folder / "model.receipt"
                om = self._compile([*flags, f"--cache_receipt={receipt}"], folder)
                model = load_om(om)
                if needs.plugins and not receipt.exists():  # The cache could not follow them.
                    return model
                try:
                    if self._key(flags, needs, cache) == key:  # No file changed meanwhile.
                        cache.keep(key, om, receipt if needs.plugins else None)
                except OSError as error:
                    self._warn_uncached(error)
                return model

    def _key(self, flags: Sequence[str], needs: _bridge.CompileNeeds, cache: OmCache) -> str:
        paths = [*self._source.files(), *(needs.files or [])]
        with cache.digests() as known:
            digests = [known.of(os.fsencode(os.path.abspath(path))) for path in paths]
        if isinstance(self._source.model, bytes):
            digests.insert(0, hashlib.sha256(self._source.model).hexdigest())
        flags = [flag for flag in flags if not re.match(r"--cache_\w+=", flag)]
        parts = (_bridge.source_digest(), digests, flags, needs.files, needs.plugins)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()

    def _compile(self, flags: Sequence[str], folder: Path) -> Path:
        """In a process of its own, which gives back its memory, and can cache plug-ins' work."""
        path = self._source.path_for_atc(folder)
        arguments = [*flags, f"--model={path}", "--framework=5", f"--output={folder}/model"]
        words, env = pyatc._command(arguments, _stand_in.removed_from(os.environ))
        done = subprocess.run(
            words, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False
        )
        said = done.stdout.decode(errors="backslashreplace")
        if failure := _FAILURE.search(said):
            self._pass_on(said[: failure.start()], flags)
            number, message = int(failure[1]), failure[2].strip()
            if number == _IO_FAILURE and f"{folder}/model.om" in message:
                raise OSError(message)
            raise for_code(_CODES.get(number, number - 90000), message)
        if done.returncode != 0:
            raise Fail(f"atc ended with the status {done.returncode}:\n{said}")
        self._pass_on(said, flags)
        return folder / "model.om"

    def _pass_on(self, said: str, flags: Sequence[str]) -> None:
        """Whoever asks atc to explain, verify or run passes wants to see what it says."""
        shows_all = self._options._shows_notes() or any(map(_ASKS_FOR_OUTPUT.match, flags))
        for line in said.splitlines():
            warns = line.startswith("Warning") and self._options._shows_warnings()
            if warns or (shows_all and not line.startswith("ATC ")):
                print(line, file=sys.stderr)

    def _warn_uncached(self, cause: OSError) -> None:
        if self._options._shows_warnings():
            warnings.warn(f"the model is compiled, but not cached: {cause}", stacklevel=2)
