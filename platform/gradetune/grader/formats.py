"""Graders of formats 1 to 3, read into today's shape. No other code knows that they differ.

Those kept their first member's files and settings at the top, and any further networks as whole graders
under `partners/`. Their members get their places as names, which is how training sets key their outputs.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError, first_line
from ..signals.hashes import term_hash

SPEC, FORMAT = "grader.json", 4
_OF_NETWORK = ("tagger", "prompt", "shared_prefix", "pooling", "exemplars", "lora")
_OF_MEMBERS = ("method", "base_model", "token_frequencies", "weights", "new_weights", *_OF_NETWORK[1:])


def read_grader(folder: Path) -> dict[str, Any]:
    """The fields of its `GraderSpec`."""
    stored = _read(folder)
    try:
        return _upgraded(stored, folder) if stored.get("format") in range(1, FORMAT) else stored
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{folder / SPEC} is damaged ({first_line(error)}). Restore it.") from error


def read_export(folder: Path, file: str) -> dict[str, Any]:
    """The fields of the `MemberSpec` that a trial wrote to `file`. It used to write a whole grader."""
    return _read(folder, file) if (folder / file).exists() else _member(_read(folder), ".")


def _read(folder: Path, file: str = SPEC) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / file).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{folder} is not a grader: cannot read {file} ({first_line(error)}).") from error


def _upgraded(stored: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    known, members = stored.get("weights") or [1.0], {"0": _member(stored, ".")}
    for place in range(1, len(known)):
        if (partner := _read(folder / "partners" / str(place)))["scale"] != stored["scale"]:
            raise InputError(f"The grader in {folder} has a member with other grades. Copy it again.")
        members[str(place)] = _member(partner, f"partners/{place}")
    weights = {"known": known, "new": stored.get("new_weights") or known}
    fields = {key: value for key, value in stored.items() if key not in _OF_MEMBERS} | {
        "format": FORMAT,
        "members": members,
        "concept_frequencies": _hashed(stored["concept_frequencies"]),
        "blend": {kind: dict(zip(members, own, strict=True)) for kind, own in weights.items()},
        "promised": {"known": {"0": 1.0}, "new": {"0": 1.0}} if stored.get("held_out") else None,
    }
    if stored["method"] == "nssc":  # its coefficients and cut points were the member's
        fields |= {"nssc": stored["nssc"] | {"alpha": 1.0, "beta": 0.0, "gamma": 0.0}, "cut_points": ()}
    return fields


def _member(stored: Mapping[str, Any], folder: str) -> dict[str, Any]:
    own = {"kind": stored["method"], "folder": folder, "base_model": stored["base_model"], "format": 1}
    if stored["method"] == "diffcl":
        own |= {"kind": "network", "memory_weight": stored["calibration"]["memory_weight"]}
        return own | {key: stored[key] for key in _OF_NETWORK}
    own["max_tokens"] = stored["prompt"]["max_tokens"]
    if stored["method"] == "nssc":
        own["coefficients"] = [stored["nssc"][name] for name in ("alpha", "beta", "gamma")]
        own |= {"cut_points": stored["cut_points"], "token_frequencies": _hashed(stored["token_frequencies"])}
    return own


def _hashed(frequencies: Mapping[str, Any]) -> dict[str, Any]:
    counts = sorted((term_hash(term), count) for term, count in frequencies["counts"].items())
    return {"texts": frequencies["texts"], "counts": dict(counts)}
