"""The arguments that commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import InputError


def output_option(meaning: str) -> Any:
    return typer.Option("--output", "-o", metavar="FILE", help=meaning)


_DATA = "sample, scientsbank, beetle, a hub id, a file, a folder, a zip or an s3:// URI."
Data = Annotated[str, typer.Argument(metavar="DATA", help=_DATA)]
Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="models:/NAME@ALIAS, models:/NAME/VERSION, a grader's folder, or nssc."
    ),
]
Words = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[CONFIG] [KEY=VALUE]...",
        help="A YAML file, and settings that override it.",
        show_default=False,
    ),
]
DataOption = Annotated[str | None, typer.Option("--data", metavar="DATA", help=_DATA)]
Name = Annotated[
    str | None, typer.Option("--name", help="The name of the study and the model. Default: the data's name.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Continue the newest study of this name.")]
Minutes = Annotated[
    float | None, typer.Option(metavar="N", help="How long the whole study may take.", show_default=False)
]
Output = Annotated[
    str | None, output_option(".csv, .tsv, .xlsx, .jsonl or .parquet. Default: CSV on standard output.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def with_config(arguments: Sequence[str], default: Path) -> list[str]:
    """A job's arguments, led by its own config unless they name one, or name a sweep that has begun."""
    has_begun = {"--resume", "--report"} & set(arguments) and any(a.startswith("--name") for a in arguments)
    has_own = any(a.endswith((".yaml", ".yml")) and "=" not in a for a in arguments)
    return [*arguments] if has_own or has_begun else [str(default), *arguments]


def require_one_data(arguments: Sequence[str]) -> None:
    """Of an option that is repeated, only the last would count."""
    if sum(argument.partition("=")[0] == "--data" for argument in arguments) > 1:
        raise InputError(
            "--data is given twice, and a command reads one DATA. Join the files, or put them in a folder as "
            "train.csv and test.csv."
        )


def configuration(words: Sequence[str] | None) -> dict[str, Any]:
    """The `config` and `settings` arguments of the function behind a command."""
    from ..config.loading import parse_pairs

    given = list(words or ())
    config = given.pop(0) if given and _is_config(given[0]) else None
    return {"config": config, "settings": parse_pairs(given)}


def _is_config(word: str) -> bool:
    """A file's name may hold `=`, and a setting's value may be a YAML file."""
    return "=" not in word or (word.endswith((".yaml", ".yml")) and not word.startswith("cluster.hardware="))
