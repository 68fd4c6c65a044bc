"""What `mlflow.pyfunc.load_model` runs, from the copy of the package that the model carries."""

import sys
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from ..errors import InputError
from ..grader.grader import BaseGrader, graded_columns
from .packaging import UNSET_PARAMS, no_answer


class GraderModel:
    def __init__(self, grader: BaseGrader) -> None:
        self.grader = grader

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        given = {name: (params or {}).get(name, unset) for name, unset in UNSET_PARAMS.items()}
        try:
            _require_answers(model_input)
            graded = self.grader.grade(
                model_input, **{k: v for k, v in given.items() if v != UNSET_PARAMS[k]}
            )
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error
        columns = list(graded_columns(self.grader.scale))
        return pd.DataFrame(
            [one.columns(columns) for one in graded], index=model_input.index, columns=columns
        )

    def get_raw_model(self) -> BaseGrader:
        return self.grader


def _require_answers(records: pd.DataFrame) -> None:
    """MLflow's server puts NaN for a field that one record lacks. In a caller's own table it is a blank."""
    lacking = records["student_answer"].isna().to_numpy().nonzero()[0]
    if len(lacking) and "mlflow.pyfunc.scoring_server.app" in sys.modules:
        raise no_answer(int(lacking[0]) + 1)


def _load_pyfunc(data_path: str) -> GraderModel:
    return GraderModel(BaseGrader.load(data_path))
