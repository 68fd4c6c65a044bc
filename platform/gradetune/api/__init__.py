"""The public names, with one thin function for each command. `gradetune` offers them all."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..data.answers import Answer as Answer
    from ..errors import GradetuneError as GradetuneError
    from ..errors import InputError as InputError
    from ..errors import Interrupted as Interrupted
    from .diagnosis import doctor as doctor
    from .evaluation import compare as compare
    from .evaluation import evaluate as evaluate
    from .grading import Grader as Grader
    from .grading import grade as grade
    from .grading import grade_file as grade_file
    from .housekeeping import delete as delete
    from .housekeeping import features as features
    from .housekeeping import stop as stop
    from .housekeeping import studies as studies
    from .inspection import check as check
    from .inspection import split as split
    from .inspection import tag as tag
    from .planning import plan as plan
    from .promotion import models as models
    from .promotion import promote as promote
    from .promotion import rollback as rollback
    from .reporting import report as report
    from .reviewing import review as review
    from .reviewing import suspects as suspects
    from .searching import train as train
    from .searching import tune as tune
    from .services import down as down
    from .services import up as up
    from .serving import serve as serve
    from .sweeps import sweep as sweep
    from .updating import update as update

# Imported on first use, so that `gradetune --help` loads neither torch nor Ray.
_EXPORTS = {
    ".diagnosis": ("doctor",),
    ".evaluation": ("compare", "evaluate"),
    ".grading": ("Grader", "grade", "grade_file"),
    ".inspection": ("check", "split", "tag"),
    ".promotion": ("models", "promote", "rollback"),
    ".reporting": ("report",),
    ".reviewing": ("review", "suspects"),
    ".planning": ("plan",),
    ".sweeps": ("sweep",),
    ".services": ("down", "up"),
    ".searching": ("train", "tune"),
    ".housekeeping": ("delete", "features", "stop", "studies"),
    ".updating": ("update",),
    ".serving": ("serve",),
    "..data.answers": ("Answer",),
    "..errors": ("GradetuneError", "InputError", "Interrupted"),
}
PUBLIC_NAMES = sorted(name for names in _EXPORTS.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
