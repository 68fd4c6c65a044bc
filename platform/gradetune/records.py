"""Validated JSON objects, and the one way to read and write those that are stored with a format version."""

import json
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from .errors import InputError, first_line, require_format
from .storage import Folder


class FrozenModel(BaseModel):
    """Immutable, strict about unknown keys, and documented by the text under each field."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        serialize_by_alias=True,
        coerce_numbers_to_str=True,
    )
    RETIRED: ClassVar[tuple[str, ...]] = ()
    """Fields that a release has stored, and that nothing reads now."""

    @model_validator(mode="before")
    @classmethod
    def _without_retired(cls, given: Any) -> Any:
        is_stored = cls.RETIRED and isinstance(given, dict)
        return {key: value for key, value in given.items() if key not in cls.RETIRED} if is_stored else given


class Record(FrozenModel):
    """What one release writes, every later one must read. So a new field needs a default."""

    FILE: ClassVar[str]
    """Its name within a folder."""
    NEWEST_FORMAT: ClassVar[int] = 1
    format: int = 1

    @classmethod
    def parse(cls, stored: str | bytes | Mapping[str, Any], where: str, remedy: str = "Restore it.") -> Self:
        try:
            fields = dict(json.loads(stored) if isinstance(stored, str | bytes) else stored)
            require_format(fields.get("format"), cls.NEWEST_FORMAT, where)
            return cls.model_validate(fields)
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            raise InputError(
                f"{where} is damaged, or from a newer gradetune, at {field}. {remedy}"
            ) from error
        except (ValueError, TypeError) as error:
            raise InputError(f"{where} is damaged ({first_line(error)}). {remedy}") from error

    @classmethod
    def read(cls, folder: Folder) -> Self | None:
        """None if the folder has no such file."""
        stored = folder.read(cls.FILE)
        return None if stored is None else cls.parse(stored, f"{folder}/{cls.FILE}")

    def write(self, folder: Folder, **changes: Any) -> Self:
        """Store it with these fields changed, and return what was stored."""
        record = self.model_copy(update=changes)
        folder.write(self.FILE, record.model_dump(mode="json"))
        return record
