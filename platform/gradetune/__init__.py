"""Find the best grader of students' short answers, and register it for production.

Modules of this package import each other relatively: a registered model carries a copy of the
package under a name of its own (see `registry.packaging`).
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api.evaluation import compare, evaluate
    from .api.grading import Grader, grade, grade_file
    from .api.inspection import check, tag
    from .api.promotion import models, promote, rollback
    from .api.reporting import report
    from .api.services import down, up
    from .api.studies import train, tune
    from .api.sweeps import plan, sweep
    from .data.answers import Answer
    from .errors import GradetuneError, InputError, Interrupted

# By default torch's idle OpenMP threads spin, which makes a busy machine many times slower. OpenMP reads
# this when torch is imported, and every process of ours imports this package first.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

__version__ = "0.1.0"
__all__ = [
    "Answer",
    "Grader",
    "GradetuneError",
    "InputError",
    "Interrupted",
    "check",
    "compare",
    "down",
    "evaluate",
    "grade",
    "grade_file",
    "models",
    "plan",
    "promote",
    "report",
    "rollback",
    "sweep",
    "tag",
    "train",
    "tune",
    "up",
]

# Imported on first use, so that `gradetune --help` loads neither torch nor Ray.
_EXPORTS = {
    ".api.evaluation": ("compare", "evaluate"),
    ".api.grading": ("Grader", "grade", "grade_file"),
    ".api.inspection": ("check", "tag"),
    ".api.promotion": ("models", "promote", "rollback"),
    ".api.reporting": ("report",),
    ".api.sweeps": ("plan", "sweep"),
    ".api.services": ("down", "up"),
    ".api.studies": ("train", "tune"),
    ".data.answers": ("Answer",),
    ".errors": ("GradetuneError", "InputError", "Interrupted"),
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
