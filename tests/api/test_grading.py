import csv
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gradetune
from gradetune.data.sources import read_corpus
from gradetune.data.splits import separate
from tiny import SCALE, shared_model, some_answers, tiny_config, tiny_job, tiny_model, trained_grader

NAMES = ["weak", "thin", "fair", "good", "best"]


def nssc(data, output=None, **settings):
    return gradetune.grade(
        "nssc", data, output, settings={"model.name": str(shared_model("bert"))} | settings
    )


@pytest.mark.parametrize(
    ("mark", "settings", "allowed"),
    [
        (
            lambda level, n: [level + n % 4 / 3, 5],
            {},
            lambda top: [str(n / 2).removesuffix(".0") for n in range(11)],
        ),
        (lambda level, n: [NAMES[level], ""], {"data.levels": NAMES}, lambda top: NAMES),
        (
            lambda level, n: [level * (1 + n % 3), 4 * (1 + n % 3)],
            {},
            lambda top: [str(n * int(top) // 4) for n in range(5)],
        ),
    ],
    ids=["fractions", "names", "maxima"],
)
def test_a_grader_trains_evaluates_and_grades_in_the_users_terms(mark, settings, allowed, tmp_path):
    rows = [
        [
            a.question,
            a.reference_answer,
            a.student_answer,
            *mark(n % len(SCALE), n),
            "train" if n < 40 else "validation",
        ]
        for n, a in enumerate(some_answers(50))
    ]
    with (data := tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["question", "reference", "answer", "mark", "out of", "split"], *rows])
    config = tiny_config("bert", settings | {"data.test_share": 0})
    trained_grader(
        tiny_job(config, tmp_path, separate(read_corpus(data, config.data).answers, config.data)[0])
    )
    records = gradetune.grade(tmp_path / "grader", data).records()
    assert all(r["predicted_grade"] in allowed(r["out of"]) and 0 < r["confidence"] < 1 for r in records)

    def value(record, column):
        if settings:
            return NAMES.index(record[column])
        return float(record[column]) / (1 if record["out of"] == "5" else float(record["out of"]))

    errors = [abs(value(r, "mark") - value(r, "predicted_grade")) for r in records[40:]]
    scores = gradetune.evaluate(tmp_path / "grader", data)["splits"]["validation"]
    assert scores["mae"] == pytest.approx(sum(errors) / 10)


def test_rows_show_concepts_and_cuts_and_formulas_stay_text(tmp_path):
    answers = ["copper does not conduct", "=32 °F", "copper " * 600]
    (tmp_path / "a.csv").write_text(
        "reference,answer,score_1,score_2\n"
        + "".join(f"Copper conducts heat.,{text},{n},{n}\n" for n, text in enumerate(answers))
    )
    first, _, long = nssc(tmp_path / "a.csv", tmp_path / "out.xlsx").records()
    assert (first["missed_concepts"], first["reversed_concepts"]) == ("heat", "conducts")
    assert (first["truncated"], long["truncated"]) == (False, True)
    tab = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert (tab["B3"].value, tab["B3"].data_type) == ("=32 °F", "s")
    assert tab["E2"].value in (0, 1, 2)


def test_columns_keep_their_types(tmp_path):
    table = pa.table({"n": pa.array([7], pa.int16()), "reference": ["ice"], "answer": ["ice"]})
    pq.write_table(table, tmp_path / "a.parquet")
    nssc(tmp_path / "a.parquet", tmp_path / "b.parquet", **{"data.levels": [0, 1]})
    written = pq.read_table(tmp_path / "b.parquet")
    assert written.select(range(3)).equals(table) and written["predicted_grade"].to_pylist() == ["1"]
    (tmp_path / "a.jsonl").write_text('{"reference": "R", "answer": 1.10}')
    nssc(tmp_path / "a.jsonl", tmp_path / "b.jsonl")
    assert (tmp_path / "b.jsonl").read_text().startswith('{"reference": "R", "answer": 1.10, ')


def test_a_failure_while_writing_leaves_the_old_file(tmp_path):
    (tmp_path / "a.csv").write_text(f"reference,answer\nR,A\nR,{'a' * 40_000}")
    (tmp_path / "out.xlsx").write_text("old")
    with pytest.raises(gradetune.InputError, match=r"row 3: .*32,767"):
        gradetune.tag(tmp_path / "a.csv", tmp_path / "out.xlsx")
    assert (tmp_path / "out.xlsx").read_text() == "old" and not list(tmp_path.glob(".*"))


def test_check_names_what_will_hurt(tmp_path):
    rows = ["Q,R,same,1,train", "Q,R,Same,0,test", f"Q,R,{'word ' * 600},0,train", "Q,R,,0,train"]
    (tmp_path / "a.csv").write_text("\n".join(["Prompt,reference,answer,grade,split", *rows]))
    result = gradetune.check(tmp_path / "a.csv")
    assert result["files"][0]["columns"]["question"] == "Prompt"
    assert {warning["kind"]: warning["count"] for warning in result["warnings"]} == {
        "duplicates_across_splits": 2,
        "conflicting_grades": 2,
        "rare_grades": 2,
        "too_few_questions": 1,
        "long_inputs": 1,
        "blank_answers": 1,
    }


@pytest.mark.slow
def test_a_models_own_code_runs_only_when_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder = tiny_model("bert", tmp_path / "own")
    (folder / "modeling_own.py").write_text(
        f"from transformers import BertConfig, BertModel\nopen({str(tmp_path / 'ran')!r}, 'w').close()\n"
        "class Config(BertConfig):\n    model_type = 'own'\n"
        "class Model(BertModel):\n    config_class = Config\n"
    )
    own = {
        "model_type": "own",
        "auto_map": {"AutoConfig": "modeling_own.Config", "AutoModel": "modeling_own.Model"},
    }
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | own))
    (tmp_path / "a.csv").write_text("reference,answer\nice,ice")
    with pytest.raises(gradetune.InputError, match="GRADETUNE_TRUST_REMOTE_CODE=1"):
        nssc(tmp_path / "a.csv", **{"model.name": str(folder)})
    assert not (tmp_path / "ran").exists()
    monkeypatch.setenv("GRADETUNE_TRUST_REMOTE_CODE", "1")
    assert (
        nssc(tmp_path / "a.csv", **{"model.name": str(folder)}).records()[0]["predicted_grade"] == "correct"
    )
    assert (tmp_path / "ran").exists()
