"""The wordings of made-up answers, for each language that has any."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

from ..data.answers import ENGLISH


@cache
def wordings(code: str) -> dict[str, Any]:
    """By kind. A language with no file has only the punctuation."""
    file = Path(__file__).with_name("wordings") / f"{code}.yaml"
    own = dict(yaml.safe_load(file.read_bytes())) if file.exists() else {}
    return own if code == ENGLISH else own | {"punctuation": wordings(ENGLISH)["punctuation"]}


@cache
def opposites(code: str) -> dict[str, str]:
    pairs = [pair.split(":") for pair in wordings(code).get("opposites", "").split()]
    return {second: first for first, second in pairs} | dict(pairs)
