"""Letting a public function take its answers as a DataFrame or a Dataset."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from ..data.answers import Table
from ..data.frames import as_frame, named

P = ParamSpec("P")
R = TypeVar("R")


def takes_frames(function: Callable[P, R]) -> Callable[P, R]:
    """Its `data` may then be one. It gives its tables back as DataFrames in that case."""

    @wraps(function)
    def taking(*arguments: P.args, **options: P.kwargs) -> Any:
        call = inspect.signature(function).bind(*arguments, **options)
        with named(given := call.arguments.get("data")) as name:
            if name is given:
                return function(*arguments, **options)
            call.arguments["data"] = name
            result: Any = function(*call.args, **call.kwargs)
        if isinstance(result, Table):
            return as_frame(result, given)
        if "differing" in result:
            import pandas as pd

            return result | {"differing": pd.DataFrame(result["differing"])}
        return result

    return taking
