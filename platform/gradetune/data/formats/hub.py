"""Data sets on the Hugging Face hub, and folders in its layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ...config.schema import DataConfig
from ...environment import NO_TELEMETRY, set_defaults
from ...errors import InputError, first_line
from ...storage import scratch_folder
from ..answers import SPLITS
from ..headers import require_split, split_named
from .parquet import arrow_sheet
from .sheet import Sheet

HUB_IDS = {"scientsbank": "nkazi/SciEntsBank", "beetle": "nkazi/Beetle"}
_PATIENCE_SECONDS = 5


def read_hub(source: str, config: DataConfig) -> list[Sheet]:
    """Read `scientsbank`, `beetle` or a hub id. If the hub cannot be reached, use an earlier download."""
    set_defaults(NO_TELEMETRY)
    from huggingface_hub import HfApi

    hub_id = HUB_IDS.get(source, source)
    try:
        # `datasets` retries for a minute before it gives up, so ask once first.
        HfApi().dataset_info(hub_id, timeout=_PATIENCE_SECONDS)
        return hub_sheets(hub_id, _load(hub_id, config), config)
    except InputError:
        raise
    except Exception as error:
        unreachable = error
    try:
        with _offline() as datasets:
            cached = datasets.load_dataset(hub_id, _subset(config))
    except Exception:
        corpus = source if source in HUB_IDS else "NAME"
        raise InputError(
            f"{source} is not a file or folder here, and {hub_id} could not be loaded from the hub "
            f"({first_line(unreachable)}).\nTo use a local copy, give its path instead: a download of the "
            f"hub's repository, a CSV file, or SemEval's zip with data.corpus={corpus}. "
            "`sample` needs no network."
        ) from unreachable
    return hub_sheets(hub_id, cached, config)


def read_hub_layout(folder: Path, config: DataConfig) -> list[Sheet]:
    """Read a download of a hub repository, or a folder that `DatasetDict.save_to_disk` wrote."""
    set_defaults(NO_TELEMETRY)
    try:
        # When it is online, `datasets` reports each local load to a download counter.
        with _offline() as datasets, scratch_folder() as cache:
            if (folder / "dataset_dict.json").exists():
                splits = datasets.load_from_disk(str(folder.resolve()))
            else:
                # The shared cache is keyed by the folder's name and card, so it can hold outdated rows.
                splits = _load(str(folder.resolve()), config, cache_dir=cache, keep_in_memory=True)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot read {folder} as a data set ({first_line(error)}). Download it again."
        ) from error
    return hub_sheets(str(folder), splits, config)


@contextmanager
def _offline() -> Iterator[Any]:
    """The `datasets` module, kept off the network until the block ends."""
    import datasets

    was_offline, datasets.config.HF_HUB_OFFLINE = datasets.config.HF_HUB_OFFLINE, True
    try:
        yield datasets
    finally:
        datasets.config.HF_HUB_OFFLINE = was_offline


def _subset(config: DataConfig) -> str | None:
    """SemEval's two corpora are data sets of their own on the hub, not subsets."""
    return None if (config.corpus or "").casefold() in HUB_IDS else config.corpus


def _load(path: str, config: DataConfig, **options: Any) -> Any:
    import datasets

    subset = _subset(config)
    load = partial(datasets.load_dataset, path, subset, **options)
    try:
        builder = datasets.load_dataset_builder(path, subset, cache_dir=options.get("cache_dir"))
    except ValueError as error:
        if "config" not in str(error).lower():
            raise
        raise InputError(
            f"{path}: {' '.join(str(error).split()[:40])}. Choose with data.corpus=NAME."
        ) from error
    if builder.name != "csv":
        return load()
    # Left to guess, pandas reads `NA` as missing and `007` as 7.
    features = next(iter(load(streaming=True).values()))._resolve_features().features
    text = datasets.Value("string")
    kept = {c: f if isinstance(f, datasets.ClassLabel) else text for c, f in features.items()}
    return load(features=datasets.Features(kept), na_filter=False)


def hub_sheets(source: str, splits: Any, config: DataConfig) -> list[Sheet]:
    sheets = []
    for given, part in splits.items():
        if len(splits) == 1:
            split = split_named(given, config.split_names) or "train"
        else:
            split = require_split(given, source, config.split_names)
        sheet = arrow_sheet(
            f"{source}, {given}", part.data.schema, part.with_format("arrow").iter, "hub data set"
        )
        sheets.append(replace(sheet, split=split))
    return sorted(sheets, key=lambda sheet: SPLITS.index(sheet.split))
