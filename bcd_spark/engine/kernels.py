"""Compiles kernels with numba, and keeps the machine code between runs.

numba's own cache is tied to a source file's path and time. Spark unpacks a shipped zip at a new
path for every application, often for a user without a writable home, so each run would compile
afresh. Ours is keyed on the source text and lives in a folder that only this user can write.
"""

import getpass
import hashlib
import inspect
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import caching
from numpy.typing import NDArray

Keys = NDArray[np.int64]
Offsets = NDArray[np.int64]
Index = NDArray[np.int32]
Floats = NDArray[Any]
Flags = NDArray[np.bool_]
Array = NDArray[Any]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function | None = None, /, **options: Any) -> Any:
    """`numba.njit` without the GIL, cached on disk. Use as `@kernel` or `@kernel(inline=...)`."""
    if function is None:
        return lambda function: kernel(function, **options)
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    if not numba.config.DISABLE_JIT:
        compiled._cache = _Cache(function)
    return compiled


@cache
def cache_folder() -> Path:
    """The first place for compiled code that is ours alone: whoever can write there can run it."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    for parent in (os.environ.get("NUMBA_CACHE_DIR"), home, tempfile.gettempdir()):
        if not parent:
            continue
        folder = Path(parent, f"bcd-spark-{user}")
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            continue
        status = folder.lstat()
        if isinstance(user, str) or (status.st_uid == user and not status.st_mode & 0o022):
            return folder
    return Path(tempfile.mkdtemp(prefix="bcd-spark-"))


@cache
def _fingerprint(module_name: str) -> str:
    """A hash of a module's source and of the modules whose kernels it imports and so inlines."""
    module = sys.modules[module_name]
    imported = {
        value.__module__
        for value in vars(module).values()
        if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__")
    }
    inlined = sorted(name for name in imported - {module_name} if name.startswith("bcd_spark."))
    text = inspect.getsource(module) + "".join(map(_fingerprint, inlined))
    return hashlib.sha256(text.encode()).hexdigest()


class _Locator(caching._CacheLocator):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._py_file = inspect.getfile(function)

    @classmethod
    def from_function(cls, function: Callable[..., Any], _path: str) -> "_Locator":
        return cls(function)

    def get_cache_path(self) -> str:
        return str(cache_folder() / f"numba-{numba.__version__}" / self._function.__module__)

    def get_source_stamp(self) -> str:
        return _fingerprint(self._function.__module__)

    def get_disambiguator(self) -> str:
        return self.get_source_stamp()[:12]


class _Storage(caching.CompileResultCacheImpl):
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):
    _impl_class = _Storage
