"""A grader as an MLflow pyfunc model that carries its own code.

The copy of the package is named after a hash of that code. So two versions that are loaded in one
process each run their own, and neither needs, nor is confused with, an installed gradetune.
"""

import hashlib
import shutil
import warnings
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..environment import VERSION
from ..errors import InputError
from ..storage import link_or_copy, scratch_folder

GRADER_PATH = "data/grader"
"""Where the grader's own folder lies within the model."""
CARD = "MODEL_CARD.md"
UNSET_PARAMS = {"target_accuracy": 0.0, "tolerance": -1.0, "review_share": -1.0}
"""MLflow needs a default for each. These stand for the grader's own setting."""
_PACKAGE = Path(__file__).parents[1]
_REQUIREMENTS = (
    "mlflow torch transformers tokenizers peft accelerate safetensors huggingface-hub numpy pandas "
    "pint py3langid pydantic pyyaml rapidfuzz regex rjieba scipy snowballstemmer stop-words text2num"
)


def no_answer(record: int) -> InputError:
    return InputError(
        f'Record {record}: no student_answer. Send JSON, with "" for an answer that was left blank.'
    )


@cache
def _code() -> dict[str, bytes]:
    """Read once, so that the code that is packaged is the code that the study began with."""
    files = [*sorted(_PACKAGE.rglob("*.py")), _PACKAGE / "signals" / "languages.yaml"]
    return {path.relative_to(_PACKAGE).as_posix(): path.read_bytes() for path in files}


def code_version() -> str:
    """The release, and a hash of the source, which also tells apart two edits of one release."""
    return f"{VERSION}+{hashlib.sha256(repr(_code()).encode()).hexdigest()[:12]}"


def save_pyfunc(grader: Path, target: Path, metadata: dict[str, str], card: str = "") -> None:
    import mlflow.pyfunc

    package = f"gradetune_{code_version().partition('+')[2]}"
    with scratch_folder() as scratch, warnings.catch_warnings():
        # MLflow would test an example by loading the model here, on the driver. Finalizing has done that.
        warnings.filterwarnings("ignore", ".*input example")
        for name, content in _code().items():
            Path(scratch, package, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, package, name).write_bytes(content)
        # MLflow would copy the weights. They are linked in below instead.
        placeholder = Path(scratch, Path(GRADER_PATH).name)
        placeholder.mkdir()
        mlflow.pyfunc.save_model(
            str(target),
            loader_module=f"{package}.registry.pyfunc",
            data_path=str(placeholder),
            code_paths=[str(Path(scratch, package))],
            signature=_signature(grader),
            # Without a local suffix such as `+cpu`, which no index has.
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _REQUIREMENTS.split()],
            metadata=metadata,
        )
    if card:
        (target / CARD).write_text(card, encoding="utf-8")
    shutil.copytree(grader, target / GRADER_PATH, copy_function=link_or_copy, dirs_exist_ok=True)


def _signature(grader: Path) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType, Array

    from ..grader.grader import graded_columns
    from ..grader.spec import GraderSpec
    from ..signals.questions import QUESTIONS

    outputs = graded_columns((spec := GraderSpec.load(grader)).scale)
    # A grader that has stored its questions can do without their texts, and says so itself where it cannot.
    has_questions = (grader / QUESTIONS).exists()
    inputs = [
        ColSpec("string", name, required=not has_questions) for name in ("question", "reference_answer")
    ]
    inputs.append(ColSpec("string", "student_answer"))
    inputs.append(ColSpec(Array(DataType.string), "other_references", required=False))
    inputs.append(ColSpec("double", "max_grade", required=False))
    inputs += [ColSpec(AnyType(), name, required=False) for name in ("question_id", "rubric", "same_quiz")]
    inputs += [ColSpec(AnyType(), name) for name in spec.columns]  # "double" would refuse whole numbers
    return ModelSignature(
        Schema(inputs),
        Schema([ColSpec(kind, name) for name, kind in outputs.items()]),
        ParamSchema([ParamSpec(name, "double", unset) for name, unset in UNSET_PARAMS.items()]),
    )
