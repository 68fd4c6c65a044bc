from typing import ClassVar

import pytest

from gradetune import InputError
from gradetune.records import Record
from gradetune.storage import Folder


class Note(Record):
    FILE: ClassVar[str] = "note.json"
    NEWEST_FORMAT: ClassVar[int] = 2
    text: str
    added_later: int = 7


def test_a_record_of_an_earlier_format_opens_and_changes_are_stored(tmp_path):
    folder = Folder.at(tmp_path)
    assert Note.read(folder) is None
    folder.write(Note.FILE, {"format": 1, "text": "λ"})
    assert Note.read(folder).write(folder, text="τ") == Note.read(folder) == Note(text="τ", added_later=7)


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ('{"format": 3, "new": 1}', "format version 3.*Upgrade"),
        ('{"format": 1}', "damaged.* at text"),
        ("[1]", "damaged"),
        ('{"format": 1, "te', "damaged"),
    ],
)
def test_a_newer_or_damaged_record_is_refused_by_its_name(tmp_path, stored, message):
    (tmp_path / Note.FILE).write_text(stored)
    with pytest.raises(InputError, match=rf"note\.json .*{message}"):
        Note.read(Folder.at(tmp_path))
