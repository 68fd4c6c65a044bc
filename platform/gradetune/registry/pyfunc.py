"""What `mlflow.pyfunc.load_model` runs, from the copy of the package that the model carries."""

from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from ..errors import InputError
from ..grader.grader import BaseGrader, graded_columns


class GraderModel:
    def __init__(self, grader: BaseGrader) -> None:
        self.grader = grader

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            graded = self.grader.grade(model_input, (params or {}).get("target_accuracy") or None)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error
        columns = list(graded_columns(self.grader.scale))
        return pd.DataFrame(
            [one.columns(columns) for one in graded], index=model_input.index, columns=columns
        )

    def get_raw_model(self) -> BaseGrader:
        return self.grader


def _load_pyfunc(data_path: str) -> GraderModel:
    return GraderModel(BaseGrader.load(data_path))
