"""Opens pickles of version 1, which call `Graph._compile(source, context, options)`.

They hold only the paths of a fallback and of external data, and nothing to check those files by.
"""

import contextvars
import errno
import os
import pickle
from pathlib import Path

from . import _sources
from ._context import Context
from ._model_files import DiskFiles, HeldFiles
from ._options import Options
from ._recipe import BuiltModel, BytesModel, FileModel, Model, NirModel, Recipe

# None outside `npu.pickles.migrating`.
ADDED_OPTIONS = contextvars.ContextVar[Options | None]("added_options", default=None)


class _UntrustedFiles(HeldFiles):
    def _answer(self, path: bytes) -> bytes | int:
        if path not in self._held and os.path.exists(path):
            raise pickle.UnpicklingError(
                f"this pickle is from npu 0.1, and has only the path of {os.fsdecode(path)!r}, "
                "so it cannot tell whether that file has changed. If it has not, load the pickle "
                "within `with npu.pickles.migrating():`, and pickle the graph again"
            )
        return self._held.get(path, errno.ENOENT)


class _TrustedFiles(DiskFiles):
    """The pickle's own model, and the other files as they are on disk."""

    def __init__(self, held: dict[bytes, bytes], fallback: bytes | None) -> None:
        super().__init__(None, fallback)
        self._held = held
        self._fallback = fallback

    def _answer(self, path: bytes) -> bytes | None:
        if path in self._held:
            return self._held[path]
        # External data is not the model's own if another model has been saved beside it since.
        if self._fallback is None:
            for own, data in self._held.items():
                if os.path.isfile(own) and Path(os.fsdecode(own)).read_bytes() != data:
                    raise pickle.UnpicklingError(
                        f"{os.fsdecode(own)!r} has changed since this pickle was made, so "
                        f"{os.fsdecode(path)!r} holds another model's weights"
                    )
        return super()._answer(path)

    def contents(self) -> dict[bytes, bytes]:
        return super().contents() | self._held


def migrate(source: _sources.Source, context: Context | None, options: Options) -> Recipe:
    model: Model
    held = {}
    match source:
        case _sources.BytesSource():
            model = BytesModel(source._model)
            if source._device is not None and "device" not in dict(options):
                options = [*options, ("device", source._device.encode())]
        case _sources.CopiedSource():
            model = FileModel(os.fsencode(source._path))
            held[model.path] = source._model
        case _sources.FileSource():
            model = FileModel(source._path)
        case _sources.BuiltSource():
            model = BuiltModel(source.calls, source.outputs)
        case _sources.GraphSource():
            model = NirModel(source._tree)
    added = ADDED_OPTIONS.get()
    if added is None:
        return Recipe(model, context, options, _UntrustedFiles(held))
    options = options + [(key, value) for key, value in added if key not in dict(options)]
    return Recipe(model, context, options, _TrustedFiles(held, dict(options).get("fallback")))
