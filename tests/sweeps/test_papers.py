"""Each of the papers' experiments, on a tiny model."""

from pathlib import Path

import pytest

import gradetune
from gradetune.sweeps.grid import Grid
from scaled import sweep_answers
from studies import ROOT
from tiny import shared_model

PAPERS = sorted((ROOT / "configs" / "paper").glob("*.yaml"))
RUN = [path for path in PAPERS if path.stem in ("loss_ablation", "nssc", "qwen3_sizes")]
"""One of each shape. The others vary settings that have tests of their own."""


@pytest.mark.parametrize("path", PAPERS, ids=lambda path: path.stem)
def test_each_published_row_belongs_to_one_cell_and_variants_differ(path):
    grid = Grid.read(path, None, None, None)
    for row in grid.settings.published.rows:
        labels = row.model, row.data, row.variant
        matching = [
            c
            for c in grid.cells
            if all(a in (None, b) for a, b in zip(labels, c.labels.values(), strict=True))
        ]
        assert len(matching) == 1, row
    assert len({cell.config.model_dump_json() for cell in grid.cells}) == len(grid.cells)


@pytest.mark.slow
@pytest.mark.parametrize("path", RUN, ids=lambda path: path.stem)
def test_it_runs_on_a_tiny_model_and_other_answers(path, local_ray, tmp_path):
    kind = "bert" if path.stem == "nssc" else "qwen3"
    settings = {"model.name": str(shared_model(kind)), "train.epochs": 1, "sweep.seeds": [0]}
    settings |= {"sweep.concurrency": 1, "cluster.cpus_per_worker": 1, "cluster.gpus_per_worker": 0}
    settings |= {"search.trials": 2} if path.stem == "nssc" else {}
    result = gradetune.sweep(path, data=sweep_answers(tmp_path / "answers.csv"), settings=settings)
    variants = list(Grid.read(path, None, None, None).settings.variants)
    assert result["state"] == "complete" and [cell["variant"] for cell in result["cells"]] == variants
    assert len(result["effects"]) == len(variants) - 1 and result["winners"][0]["model_uri"]
    assert (
        "paper: " not in Path(result["report"]).read_text()
    )  # none of its figures is for this model and data
