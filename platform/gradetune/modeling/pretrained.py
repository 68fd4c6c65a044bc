"""Finding a pretrained model's files. Only safetensors weights are used, and its code only when asked for."""

import json
import logging
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ..config.network import MULTILINGUAL_ENCODER
from ..environment import NO_TELEMETRY, set_defaults
from ..errors import InputError, first_line

log = logging.getLogger(__name__)
BACKBONE, ADAPTER, HEAD = "backbone", "adapter", "head.safetensors"
"""Where a stored member keeps its model."""
UNKNOWN = ("[UNK]", "<unk>")
_SAMPLED_TEXTS, _MOST_UNKNOWN = 200, 0.1
_DESCRIPTION = ["*.json", "*.txt", "*.model"]
_WEIGHTS = ["model*.safetensors"]
_INDEX = "model.safetensors.index.json"
_TOKENIZER_SETTINGS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
_OLDER_VOCABULARIES = (
    *("merges.txt", "vocab.json", "vocab.txt"),
    *(f"{name}.model" for name in ("spm", "spiece", "sentencepiece.bpe", "tokenizer")),
)
TRUST_REMOTE_CODE = "GRADETUNE_TRUST_REMOTE_CODE"
"""A variable and no setting, so that a grader or a config from someone else cannot consent for the user."""


class DownloadFailed(InputError):
    """The name may be wrong, or the hub may be out of reach for now."""


def trusts_remote_code() -> bool:
    return os.environ.get(TRUST_REMOTE_CODE, "").lower() in ("1", "true")


def has_own_code(folder: Path) -> bool:
    configs = (folder / "config.json", folder / "tokenizer_config.json")
    return any(file.is_file() and b'"auto_map"' in file.read_bytes() for file in configs)


def is_local(name: str) -> bool:
    return Path(name).expanduser().is_dir()


def is_hub_id(name: str) -> bool:
    return not (is_local(name) or name.startswith((".", "/", "~")) or name.count("/") > 1)


def fetch(name: str, revision: str | None = None, weights: bool = True) -> Path:
    """A local folder with the model. The hub is asked only for what the cache lacks."""
    if is_local(name):
        return _require_files(Path(name).expanduser().resolve(), name, weights=True)
    if not is_hub_id(name):
        raise InputError(f"model.name: there is no folder {name}. Give a model's folder, or its hub id.")
    if found := cached(name, revision, weights):
        return found
    try:
        # The hub's client locks each file, so of a node's workers one downloads it and the rest wait.
        folder = _download(name, revision, weights)
    except Exception as error:
        raise DownloadFailed(
            f"model.name: cannot download {name} ({first_line(error)}). Check the name and the network, "
            "or copy the model here and set model.name to its folder."
        ) from error
    return _require_files(folder, name, weights)


def cached(name: str, revision: str | None = None, weights: bool = False) -> Path | None:
    """A hub model's folder, if this machine has all of it already."""
    set_defaults(NO_TELEMETRY)
    from huggingface_hub import hf_hub_download

    with suppress(Exception):
        folder = Path(hf_hub_download(name, "config.json", revision=revision, local_files_only=True)).parent
        if not (trusts_remote_code() and has_own_code(folder)) or any(folder.glob("*.py")):
            return _require_files(folder, name, weights)
    return None


def _download(name: str, revision: str | None, weights: bool) -> Path:
    """File by file: `snapshot_download` needs a listing, which a mirror may not serve."""
    from huggingface_hub import hf_hub_download

    def get(file: str, optional: bool = False) -> Any:
        """transformers' own wrapper of this call would take a lost connection for a missing file."""
        try:
            return hf_hub_download(name, file, revision=revision)
        except Exception as error:
            # A mirror's 404 may lack the hub's own error code, and is then the cause of another error.
            replies = (getattr(one, "response", None) for one in (error, error.__cause__))
            if optional and any(getattr(reply, "status_code", None) == 404 for reply in replies):
                return None
            raise

    # A cache counts as whole once it has config.json and a vocabulary, so the vocabulary comes last.
    folder = Path(get("config.json")).parent
    for file in _TOKENIZER_SETTINGS:
        get(file, optional=True)
    wanted = _own_modules(folder) if trusts_remote_code() else set()
    while missing := [module for module in wanted if not (folder / f"{module}.py").exists()]:
        from transformers.dynamic_module_utils import get_relative_imports

        wanted.update(get_relative_imports(get(f"{missing[0]}.py")))
    for file in () if get("tokenizer.json", optional=True) else _OLDER_VOCABULARIES:
        get(file, optional=True)
    if weights and not get("model.safetensors", optional=True) and get(_INDEX, optional=True):
        for shard in _weight_files(folder):
            get(shard)
    return folder


def _own_modules(folder: Path) -> set[str]:
    configs = [json.loads(file.read_bytes()) for file in folder.glob("*config.json")]
    return set(re.findall(r'"(\w+)\.\w+"', json.dumps([config.get("auto_map") for config in configs])))


def _weight_files(folder: Path) -> list[str]:
    if not (folder / _INDEX).exists():
        return ["model.safetensors"]
    return sorted(set(json.loads((folder / _INDEX).read_bytes())["weight_map"].values()))


def model_files(folder: Path) -> list[Path]:
    """The files that make the model, without other formats' copies of its weights."""
    patterns = _DESCRIPTION + _WEIGHTS + ["*.py"] * has_own_code(folder)
    return sorted({file for pattern in patterns for file in folder.glob(pattern)})


def warn_if_unreadable(name: str, folder: Path, texts: Iterable[str]) -> None:
    """A model that lacks the texts' script reads all its words as one unknown token, and can only guess."""
    sample = [text[:1000] for text in islice(texts, _SAMPLED_TEXTS)]
    if all(map(str.isascii, sample)) or not (file := folder / "tokenizer.json").exists():
        return
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(file))
    tokenizer.no_padding()
    unknown = {tokenizer.token_to_id(token) for token in UNKNOWN}
    lost = sum(
        end - start
        for one in tokenizer.encode_batch(
            [t.encode(errors="replace").decode() for t in sample], add_special_tokens=False
        )
        for token, (start, end) in zip(one.ids, one.offsets, strict=True)
        if token in unknown
    )
    if (share := lost / sum(map(len, sample))) > _MOST_UNKNOWN:
        log.warning(
            "The model %s cannot read %.0f%% of the answers' characters: its tokenizer lacks them. Leave out "
            "model.name, or choose a multilingual model such as %s.",
            name,
            100 * min(share, 1),
            MULTILINGUAL_ENCODER,
        )


def has_vocabulary(folder: Path) -> bool:
    """Without one, transformers makes an empty tokenizer that reads every word as unknown."""
    return any(any(folder.glob(pattern)) for pattern in ("tokenizer.json", "vocab.*", "*.model"))


def _require_files(folder: Path, name: str, weights: bool) -> Path:
    needed = ["config.json", *(_weight_files(folder) if weights else ())]
    missing = [file for file in needed if not (folder / file).exists()]
    if not has_vocabulary(folder):
        missing.append("tokenizer.json")
    if missing:
        raise InputError(
            f"model.name: {name} lacks {', '.join(missing)}. Give a model and its tokenizer as "
            "`save_pretrained` writes them, with safetensors weights."
        )
    return folder
