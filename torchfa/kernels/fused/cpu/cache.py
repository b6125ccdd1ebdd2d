"""Numba's cache of compiled kernels, made safe to leave on."""

import contextlib
import hashlib
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache

_SOURCES = hashlib.blake2b(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
).hexdigest()


class KernelCache(FunctionCache):
    """A damaged file or a full disk costs a compilation, and not the fit."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple:
        # Numba watches the kernel's own file, but not those of the functions that it inlines.
        return (*super()._index_key(sig, codegen), _SOURCES)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # damage shows as one of many errors
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)
