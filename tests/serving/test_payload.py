import io
import json

import pandas as pd
import pytest

from gradetune import InputError
from gradetune.serving.payload import CSV, JSON, PARQUET, own_fields, parse

RECORDS = [{"reference_answer": "R", "student_answer": text} for text in ("NA", "", 'a, "b"\nc')]
TABLE = pd.DataFrame(RECORDS)


def test_each_form_that_mlflow_takes_gives_the_same_records():
    forms = [
        {"dataframe_records": RECORDS},
        {"dataframe_split": TABLE.to_dict("split")},
        {"instances": RECORDS},
        {"inputs": TABLE.to_dict("list")},
    ]
    TABLE.to_parquet(parquet := io.BytesIO())
    bodies = [(json.dumps(form).encode(), JSON) for form in forms]
    for body, kind in [*bodies, (TABLE.to_csv(index=False).encode(), CSV), (parquet.getvalue(), PARQUET)]:
        assert parse(body, kind) == (RECORDS, {})
    given = {
        "inputs": RECORDS[0] | {"ratings": 4, "split": "fall"},
        "params": {"tolerance": 1, "review_share": -1.0},
    }
    records, params = parse(json.dumps(given).encode(), JSON)
    assert (own_fields(records, ()), params) == (RECORDS[:1], {"tolerance": 1.0})


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("{", "not valid application/json"),
        ("[" * 100_000, "not valid application/json"),
        ("[]", "exactly one of"),
        ('{"instances": [{"student_answer": "a"}, {"answer": "b"}]}', "Record 2: no student_answer"),
        ('{"instances": ["a"]}', "Record 1 is not an object"),
        ('{"dataframe_split": {"columns": ["student_answer"], "data": [["a", "b"]]}}', "one value for each"),
        ('{"inputs": 3}', "does not hold a table"),
        ('{"inputs": [], "params": {"tolerance": "1"}}', "params.tolerance must be a number"),
        ('{"inputs": [], "params": {"tolerence": 1}}', "may have target_accuracy"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_body_is_refused_with_its_cause(body, words):
    with pytest.raises(InputError, match=words):
        parse(body.encode(), JSON)
