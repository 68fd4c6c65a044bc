"""Find the best grader of students' short answers, and register it for production.

Modules of this package import each other relatively: a registered model carries a copy of the
package under a name of its own (see `registry.packaging`).
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

_api = import_module(".api", __name__)  # it imports each public name on first use
if TYPE_CHECKING:
    from .api import *  # noqa: F403
else:
    __all__ = _api.PUBLIC_NAMES

# By default torch's idle OpenMP threads spin, which makes a busy machine many times slower. OpenMP reads
# this when torch is imported, and every process of ours imports this package first.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

__version__: str = import_module(".environment", __name__).VERSION


def __getattr__(name: str) -> Any:
    if name in _api.PUBLIC_NAMES:
        return getattr(_api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_api.PUBLIC_NAMES})
