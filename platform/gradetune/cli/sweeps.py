"""The commands that plan and run work across model sizes."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from .display import print_table, printable
from .options import DataOption, Json, Words, configuration
from .streams import emit_json, only_results_on_stdout

commands = typer.Typer()


@commands.command()
def plan(words: Words = None, data: DataOption = None, as_json: Json = False) -> None:
    """Estimate each model's memory, layout and GPU-hours, without weights, GPUs or Ray."""
    from ..api import sweeps

    with only_results_on_stdout():
        result = sweeps.plan(data=data, **configuration(words))
    emit_json(result) if as_json else _show_plan(result)


@commands.command()
def sweep(
    words: Words = None,
    data: DataOption = None,
    name: Annotated[str | None, typer.Option("--name", help="Of the sweep. Default: its config's.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the newest sweep of this name.")] = False,
    report: Annotated[bool, typer.Option("--report", help="Run nothing; report on it as it stands.")] = False,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Also write the HTML report here.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run models x data sets x variants x seeds, report on them, and register each size's winner."""
    from ..api import sweeps

    with only_results_on_stdout():
        result = sweeps.sweep(
            data=data, name=name, resume=resume, report_only=report, output=output, **configuration(words)
        )
    emit_json(result) if as_json else _show_sweep(result)
    if result["state"] == "failed" and not report:
        raise typer.Exit(1)


def _show_plan(result: Mapping[str, Any]) -> None:
    def about(value: float | None) -> str:
        return "-" if value is None else f"~{value:.2f}" if value < 10 else f"~{value:.0f}"

    rows = [
        [
            model["label"],
            f"{model['parameters']:,}",
            "yes" if model["fits"] else "NO",
            f"{model['gpus_per_trial']:g}",
            f"{model['zero_stage']}{' offload' * model['offload_optimizer']}" if model["deepspeed"] else "-",
            f"{model['tokens_per_micro_batch']}{' recomputed' * model['activation_checkpointing']}",
            f"{model['gib_per_gpu']:.1f}",
            model["trials"],
            model["trials_at_once"],
            about(model["hours_per_trial"]),
            about(model["gpu_hours"]),
        ]
        for model in result["models"]
    ]
    layout = ["model", "parameters", "fits", "GPUs", "ZeRO", "micro-batch", "GiB/GPU"]
    print_table([*layout, "trials", "at once", "hours each (est.)", "GPU-hours (est.)"], rows)
    for remedy in dict.fromkeys(part["remedy"] for part in result["parts"] if part["remedy"]):
        print(remedy)
    if result["gpu_hours"] is not None:
        budget, verdict = result["budget_gpu_hours"], "within" if result["within_budget"] else "OVER"
        against = "" if budget is None else f", {verdict} the budget of {budget:g}"
        print(f"In all, an estimated {result['gpu_hours']:.3g} GPU-hours{against}.")
    print("\nAssumptions:", *result["assumptions"], sep="\n- ")


def _show_sweep(result: Mapping[str, Any]) -> None:
    from ..reports.sweep_words import findings, mean_and_spread, shown_splits

    for data in result["splits"]:
        splits = shown_splits(result, data)
        rows = [
            [cell["model"], cell["variant"], len(cell["seeds"])]
            + [mean_and_spread(cell["scores"].get(split, {}).get(result["metric"])) for split in splits]
            for cell in result["cells"]
            if cell["data"] == data
        ]
        print(f"{result['metric']} on {data}, as mean ± standard deviation over seeds:")
        print_table(["model", "variant", "seeds", *splits], rows)
    print(*map(printable, findings(result)), sep="\n")
    for winner in result["winners"]:
        if winner["model_uri"]:
            print(f"Registered {winner['model_uri']}: {winner['variant']}, seed {winner['seed']}.")
    print(f"Report: {result['report']}")
