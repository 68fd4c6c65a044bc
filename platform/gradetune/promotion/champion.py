"""Moving the alias `champion`: forward through the gate, or back."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from filelock import FileLock

from ..config.schema import GateConfig
from ..data.answers import Answer
from ..environment import home
from ..errors import GradetuneError, InputError
from ..registry.models import CHAMPION, FEATURES_TAG, model_named, uri_of, version_at
from ..registry.store import client, every_page, reaching_mlflow
from .decisions import Action, Decision, decisions_on
from .gate import GateResult, run_gate

_MOST_ROLLBACKS = 200


@dataclass(frozen=True)
class _Standing:
    """A registered model as it is now."""

    mlflow: Any
    name: str
    versions: dict[int, Any]
    champion: int | None
    decisions: list[Decision]

    @classmethod
    def of(cls, mlflow: Any, name: str) -> Self:
        champion = model_named(mlflow, name).aliases.get(CHAMPION)
        found = every_page(mlflow.search_model_versions, f"name = '{name}'")
        versions = {int(version.version): version for version in found}
        return cls(mlflow, name, versions, int(champion) if champion else None, decisions_on(found))

    @property
    def former(self) -> list[int]:
        """The champions before this one, oldest first. The alias may have been moved by hand since."""
        held = (one for one in self.decisions if one.holds(self.champion))
        moves = [one for one in held if one.action in ("promoted", "forced", "restored")]
        line = [*moves[-1].former, moves[-1].version] if moves else []
        return [n for n in (line[:-1] if line[-1:] == [self.champion] else line) if n in self.versions]

    def decision(self, version: int, action: Action, **more: Any) -> Decision:
        number = self.decisions[-1].number + 1 if self.decisions else 1
        return Decision(number=number, version=version, action=action, champion=self.champion, **more)

    def set_champion(self, decision: Decision) -> None:
        """The record comes first, so that no kill leaves a champion without one."""
        decision.model_copy(update={"pending": True}).record(self.mlflow, self.name)
        self.mlflow.set_registered_model_alias(self.name, CHAMPION, str(decision.version))
        decision.record(self.mlflow, self.name)

    def settled(self) -> Self:
        """Complete the record of a move that was cut short, or remove it if the alias never moved."""
        for one in (one for one in self.decisions if one.pending):
            if one.holds(self.champion):
                one.model_copy(update={"pending": False}).record(self.mlflow, self.name)
            else:
                self.mlflow.delete_model_version_tag(self.name, str(one.version), one.tag)
        return replace(self, decisions=[one for one in self.decisions if one.holds(self.champion)])

    def taggers(self, version: int) -> dict[str, Any]:
        new, old = (
            self.versions[n].tags.get("tagger_version") if n else None for n in (version, self.champion)
        )
        return {
            "tagger_version": new,
            "previous_tagger_version": old,
            "tagger_changed": bool(old) and new != old,
        }


def promote(
    name: str,
    version: int | str,
    read_data: Callable[[dict[str, Any]], Sequence[Answer]] | None,
    config: GateConfig,
    *,
    dry_run: bool,
    force: bool,
    reason: str | None,
) -> dict[str, Any]:
    """`read_data` is told how the version's own answers' HTML was read, and the columns that members read."""
    with reaching_mlflow():
        mlflow = client()
        candidate = version_at(mlflow, uri_of(name, version))
        number, before = int(candidate.version), _Standing.of(mlflow, name)
        params = mlflow.get_run(candidate.run_id).data.params if candidate.run_id else {}
    config = config.model_copy(update={"metric": config.metric or params.get("search.metric", "accuracy")})
    is_champion, champion = number == before.champion, before.versions.get(before.champion or 0)
    features = {c for v in (candidate, champion) if v for c in json.loads(v.tags.get(FEATURES_TAG, "[]"))}
    own = {"data.html": params.get("data.html", "auto"), "data.features": sorted(features)}
    data = read_data(own) if read_data else None
    found = GateResult() if is_champion else run_gate(mlflow, candidate, champion, data, config)
    passed = not any(check.blocks for check in found.checks)
    action: Action = "promoted" if passed else "forced" if force else "refused"
    gate = {
        "settings": config.model_dump(mode="json", exclude={"keep_answers"}),
        "checks": [asdict(check) for check in found.checks],
        "notes": found.notes,
        "rows": found.rows,
    } | before.taggers(number)
    moves = action != "refused" and not dry_run and not is_champion
    if not dry_run and not is_champion:
        with _changing(name):
            now = _Standing.of(mlflow, name).settled()
            if now.champion != before.champion:
                raise GradetuneError(
                    f"The champion of {name} changed while the gate ran, so nothing was done. Promote again."
                )
            former = [*now.former, *filter(None, [now.champion])][-_MOST_ROLLBACKS:] if moves else []
            decision = now.decision(number, action, reason=reason, former=former, gate=gate)
            now.set_champion(decision) if moves else decision.record(mlflow, name)
    return {
        "name": name,
        "version": number,
        "decision": "unchanged" if is_champion else action,
        "passed": passed,
        "promoted": moves,
        "dry_run": dry_run,
        "reason": reason,
        "champion": number if moves else before.champion,
        "previous_champion": before.champion,
    } | gate


def rollback(name: str, reason: str | None, dry_run: bool) -> dict[str, Any]:
    """No gate and no grading, so that it works at once and when the champion is broken."""
    with _changing(name):
        now = _Standing.of(client(), name)
        now = now if dry_run else now.settled()
        former = now.former
        while former and former[-1] == now.champion:  # those in between were deleted
            former.pop()
        if not former:
            state = f"Version {now.champion} is its first champion" if now.champion else "It has no champion"
            raise InputError(
                f"{name} has no earlier champion to restore. {state}; `gradetune models {name}` lists the "
                "versions that `gradetune promote` can choose from."
            )
        if not dry_run:
            restored = now.decision(former[-1], "restored", reason=reason, former=former[:-1])
            now.set_champion(restored)
            if now.champion:
                ended = now.decision(now.champion, "rolled_back", reason=reason)
                ended.model_copy(update={"number": restored.number + 1}).record(now.mlflow, name)
    return {
        "name": name,
        "version": former[-1],
        "champion": now.champion if dry_run else former[-1],
        "previous_champion": now.champion,
        "dry_run": dry_run,
        "reason": reason,
    } | now.taggers(former[-1])


@contextmanager
def _changing(name: str) -> Iterator[None]:
    """The lock keeps out this machine's other commands. MLflow has no lock that would keep out all."""
    remedy = f"Once it answers, see where the champion stands with `gradetune models {name}`."
    with reaching_mlflow(remedy), FileLock(home() / "locks" / "champion.lock"):
        yield
