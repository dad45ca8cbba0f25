"""An ONNX model as a session is given it, with its external data."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path

from ge import _bridge
from ge.error import GeError
from ge.onnxruntime._errors import Fail, InvalidArgument, InvalidProtobuf

DATA_FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"


class OnnxSource:
    """`model` is a file's absolute path or its contents. `data_folder` may be empty."""

    def __init__(self, model: str | bytes, data_folder: str) -> None:
        self.model = model
        self._data_folder = Path(data_folder).resolve()
        self.outline = _outline_of(model)
        self.data_files = self.outline.external_files
        if self.data_files and data_folder:
            if isinstance(model, str):
                self.model = Path(model).read_bytes()
                self.outline = _outline_of(self.model)
            self.data_files = [self._in_data_folder(name) for name in self.outline.external_files]
        elif self.data_files and isinstance(model, bytes):
            raise InvalidArgument(
                "the model has external data; give its path and not its bytes, or name the data's "
                f"folder in the session's config entry '{DATA_FOLDER_ENTRY}'"
            )
        self._stamps = {path: _stamp(path) for path in self.files()}

    def _in_data_folder(self, name: str) -> str:
        path = self._data_folder / name
        leaves = os.path.isabs(name) or ".." in Path(name).parts
        if leaves or not path.resolve().is_relative_to(self._data_folder) or not path.is_file():
            raise Fail(
                f"the model's external data '{name}' is no file inside '{self._data_folder}'; "
                "put the file itself there"
            )
        return str(path)

    def files(self) -> list[str]:
        return [self.model, *self.data_files] if isinstance(self.model, str) else self.data_files

    def hold_contents(self) -> None:
        """For compiles that come later, when the file may be gone or be another."""
        if isinstance(self.model, str) and not self.data_files:
            self.model = Path(self.model).read_bytes()

    def require_unchanged(self) -> None:
        for path in self.files():
            if _stamp(path) != self._stamps[path]:
                raise Fail(
                    f"inputs of these ranks need a new compile, but '{path}' has changed since the "
                    "session was opened; open another"
                )

    def path_for_atc(self, scratch: Path) -> str:
        """atc reads a file, and external data only from that file's folder."""
        if isinstance(self.model, str):
            return self.model
        folder = scratch / "source"
        folder.mkdir()
        for name, path in zip(self.outline.external_files, self.data_files, strict=True):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)
        with tempfile.NamedTemporaryFile(suffix=".onnx", dir=folder, delete=False) as file:
            file.write(self.model)
        return file.name


def _outline_of(model: str | bytes) -> _bridge.OnnxOutline:
    try:
        return _bridge.OnnxOutline(os.fsencode(model), isinstance(model, str))
    except GeError as error:
        raise InvalidProtobuf(str(error)) from None


def _stamp(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_ctime_ns
