"""The optional packages."""

import importlib
from types import ModuleType

from .errors import UnsupportedError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnsupportedError(
            f'unsupported: this needs {module.partition(".")[0]}, from the extra "{extra}": '
            f"pip install 'npu-runtime[{extra}]'"
        ) from error
