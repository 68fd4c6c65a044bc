"""The report on one version: its content as plain data, and the page that shows them."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from ..evaluation.made_up import HONEST
from ..evaluation.probes import KINDS
from ..evaluation.weaknesses import CAUTIONS, SPLIT_NAMES, weaknesses
from ..registry.models import DESCRIBING_TAGS
from ..tuning.labels import brief
from ..tuning.registration import Origin
from .effect_charts import effect_charts
from .grader_charts import grader_charts
from .held_out import ALL
from .history import FEWEST_FOR_IMPORTANCE, cost, search_history
from .page import render
from .search_charts import AMPLE_TRIALS, search_charts
from .verdict import METRIC_NAMES, verdict

REPORT_FORMAT = 1


def report_data(
    origin: Origin, held: Mapping[str, Any] | None, probes: Mapping[str, Any], **more: Any
) -> dict[str, Any]:
    """`held` is from `held_out`, or None if there are no such answers."""
    study, version = origin.study, origin.version
    data, config = study.data(), study.job(origin.winner).config
    report = {
        "format": REPORT_FORMAT,
        "name": version.name,
        "version": int(version.version),
        "model_uri": origin.uri,
        "aliases": sorted(version.aliases),
        "made": datetime.now(UTC).isoformat(timespec="seconds"),
        **{tag: version.tags.get(tag) for tag in DESCRIBING_TAGS},
        "scale": list(data.scale.names),
        "training_answers": len(data.train),
        "validation_answers": len(data.validation),
        "target_accuracy": config.grade.target_accuracy,
        "weaknesses": weaknesses(data.scale, held["splits"] if held else {}, probes),
        "search": search_history(origin),
        "held_out": held,
        "probes": probes,
        "cost": cost(origin),
        "parent_version": origin.parent and int(origin.parent),
        **more,
    }
    return report | {"verdict": verdict(report)}


def study_page(report: Mapping[str, Any]) -> str:
    charts = search_charts(report["search"], report["scale"], report["method"])
    charts |= effect_charts(report["search"]["curves"])
    if held := report["held_out"]:
        charts |= grader_charts(held, [*held[ALL]["per_grade"]], report["target_accuracy"])
    return render(
        "study.html.jinja",
        charts,
        **report,
        brief=brief,
        duration=_duration,
        cautions=CAUTIONS,
        honest=HONEST,
        ample_trials=AMPLE_TRIALS,
        fewest_for_importance=FEWEST_FOR_IMPORTANCE,
        metric_names=METRIC_NAMES,
        probe_names=KINDS,
        split_names=SPLIT_NAMES,
    )


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
