"""Data sets on the Hugging Face hub, and folders in its layout."""

import tempfile
from pathlib import Path
from typing import Any

from ..config.schema import DataConfig
from ..environment import NO_TELEMETRY, set_defaults
from ..errors import InputError, first_line
from .answers import SPLITS, Answer, Corpus, Table
from .columns import require_split, to_answers

HUB_IDS = {"scientsbank": "nkazi/SciEntsBank", "beetle": "nkazi/Beetle"}
_PATIENCE_SECONDS = 5


def read_hub(source: str, config: DataConfig) -> Corpus:
    """`scientsbank`, `beetle` or a hub id. Without the hub, an earlier download serves."""
    set_defaults(NO_TELEMETRY)
    import datasets
    from huggingface_hub import HfApi

    hub_id = HUB_IDS.get(source, source)
    name = source.rpartition("/")[2]
    try:
        # `datasets` retries for a minute before it gives up, so ask once first.
        HfApi().dataset_info(hub_id, timeout=_PATIENCE_SECONDS)
        return _corpus(name, hub_id, datasets.load_dataset(hub_id), config)
    except InputError:
        raise
    except Exception as error:
        unreachable = error
    was_offline, datasets.config.HF_HUB_OFFLINE = datasets.config.HF_HUB_OFFLINE, True
    try:
        cached = datasets.load_dataset(hub_id)
    except Exception:
        corpus = source if source in HUB_IDS else "NAME"
        raise InputError(
            f"{source} is not a file or folder here, and the hub did not give {hub_id} "
            f"({first_line(unreachable)}).\nTo use a local copy, give its path instead: a download of the "
            f"hub's repository, a CSV file, or SemEval's zip with data.corpus={corpus}. "
            "`sample` needs no network."
        ) from unreachable
    finally:
        datasets.config.HF_HUB_OFFLINE = was_offline
    return _corpus(name, hub_id, cached, config)


def read_hub_layout(folder: Path, config: DataConfig) -> Corpus:
    """A download of a hub repository, or what `DatasetDict.save_to_disk` wrote."""
    set_defaults(NO_TELEMETRY)
    import datasets

    # Left online, `datasets` reports each local load to a download counter.
    was_offline, datasets.config.HF_HUB_OFFLINE = datasets.config.HF_HUB_OFFLINE, True
    try:
        if (folder / "dataset_dict.json").exists():
            splits = datasets.load_from_disk(str(folder.resolve()))
        else:
            # The shared cache goes by the folder's name and card, so it can hold outdated rows.
            with tempfile.TemporaryDirectory(prefix="gradetune-") as cache:
                splits = datasets.load_dataset(str(folder.resolve()), cache_dir=cache, keep_in_memory=True)
    except Exception as error:
        raise InputError(
            f"Cannot read {folder} as a data set ({first_line(error)}). Download it again."
        ) from error
    finally:
        datasets.config.HF_HUB_OFFLINE = was_offline
    return _corpus(folder.resolve().name, str(folder), splits, config)


def _corpus(name: str, source: str, splits: Any, config: DataConfig) -> Corpus:
    import datasets

    answers: list[Answer] = []
    rows: list[list[Any]] = []
    columns = tuple(dict.fromkeys(column for part in splits.values() for column in part.column_names))
    added = () if "split" in columns else ("split",)
    for given in sorted(splits, key=lambda given: SPLITS.index(require_split(given, source))):
        split, part = require_split(given, source), splits[given]
        cells = part.to_dict()
        for column, feature in part.features.items():
            # The hub's class order is not the order of the grades, so go by name.
            if isinstance(feature, datasets.ClassLabel):
                cells[column] = [None if i is None or i < 0 else feature.names[i] for i in cells[column]]
        table = Table(tuple(cells), list(zip(*cells.values(), strict=True)))
        origins = [f"{source}, {given}, row {number}" for number in range(1, len(part) + 1)]
        answers += to_answers(table, origins, config.columns, source, split)
        rows += [
            [({"split": split} | record).get(c) for c in (*columns, *added)] for record in table.records()
        ]
    return Corpus(name, answers, Table((*columns, *added), rows))
