"""Training and grading beside Trainer, on random weights at Qwen3's real shapes, and then the GPU's tests.

It needs no network, no Ray and no installed gradetune. docs/gpus.md lists what a stock CUDA image lacks.

    python benchmarks/gpu.py           # on one GPU
    python benchmarks/gpu.py --tiny    # anywhere, to see that it runs

Each row is measured in a new process, on random tokens with SciEntsBank's lengths. A row that fails says why,
and the rest go on. A row whose fast path fell back to a slower one fails. Without a GPU, a slow kernel for
CPUs stands in for FlashAttention.
"""

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import transformers
from transformers.trainer_pt_utils import get_length_grouped_indices

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "platform"), str(ROOT / "tests")]

import peers
from contenders import matmul_peak, now
from gradetune.config.loading import parse_config, with_overrides
from gradetune.config.schema import Config
from gradetune.errors import first_line
from gradetune.modeling.devices import best_device
from gradetune.modeling.fast_path import choose_path
from gradetune.modeling.inference import logits_of
from gradetune.modeling.network import choose_packer
from gradetune.modeling.prompt import Encoded
from gradetune.planning.hardware import DEFAULT_PROFILE, GIB, catalog, detected, look_at_node, read_profile
from gradetune.planning.memory import ParallelLayout, Training, estimate
from gradetune.planning.shapes import of_qwen3
from gradetune.planning.timing import trial_times
from gradetune.planning.workload import recorded
from gradetune.training.engine import TorchEngine
from gradetune.training.synthetic import SCALE, TINY_QWEN3, Stepper, random_inputs, random_network
from operators import kernel_on_cpus

TESTS = ("grader/test_fast_path.py", "grader/test_network.py", "planning/test_memory.py")
ROWS = (
    *(
        ("train", "0.6B", name)
        for name in ("trainer-padded", "trainer-grouped", "plain", "varlen", "compiled")
    ),
    *(("grade", "0.6B", name) for name in ("padded-sorted", "gradetune")),
    *(("train-lora", "8B", name) for name in ("varlen", "compiled")),
)
BATCH, GROUP, PER_QUESTION, PEERS_GRADING_BATCH = 16, 4, 36, 64
Figures = dict[str, Any]


def inputs(questions: int, each: int) -> list[Encoded]:
    known = catalog()["corpora"]["scientsbank"]
    return random_inputs(
        questions, each, *((known[part], known[f"{part}_spread"]) for part in ("prefix", "suffix"))
    )


def our_training(architecture: dict[str, Any], config: Config, steps: int) -> Figures:
    answers, began = inputs(steps * BATCH // GROUP, GROUP), now()
    batches = [answers[start : start + BATCH] for start in range(0, len(answers), BATCH)]

    def build(dtype: torch.dtype) -> Any:
        with best_device():
            return random_network(architecture, config, dtype)

    stepper = Stepper.of(TorchEngine(build, config), config, batches[0])
    packer, ends = stepper.path.packer, []
    for _ in range(2):  # the first round compiles
        for number, batch in enumerate(batches):
            stepper.step(batch, number)
        ends.append(now())
    training = Training(config, of_qwen3(architecture), recorded("scientsbank"), bf16=True)
    hardware = detected([look_at_node()]) or read_profile(DEFAULT_PROFILE)
    planned = (
        trial_times(training, ParallelLayout(), hardware, 1).step,
        estimate(training, ParallelLayout()).peak,
    )
    return {
        "answers": len(answers),
        "seconds": ends[1] - ends[0],
        "tokens": sum(map(packer.tokens, batches)),
        "path": stepper.path.name,
        "warm_up_seconds": ends[0] - began,
        "step_ms": 1000 * (ends[1] - ends[0]) / steps,
        "planned_step_ms": 1000 * planned[0],
        "planned_gib": planned[1] / GIB,
    }


def classifier(architecture: dict[str, Any], dtype: torch.dtype) -> Any:
    """With the best attention that is installed."""
    has_flash = transformers.utils.is_flash_attn_2_available()
    config = transformers.AutoConfig.for_model(**architecture, num_labels=len(SCALE), pad_token_id=0)
    with best_device():
        model = transformers.AutoModelForSequenceClassification.from_config(
            config, dtype=dtype, attn_implementation="flash_attention_2" if has_flash else "sdpa"
        )
    model.config.use_cache = False
    model.get_input_embeddings().requires_grad_(False)  # as in gradetune
    return model


def padded(rows: list[list[int]]) -> dict[str, torch.Tensor]:
    tokens = torch.nn.utils.rnn.pad_sequence([torch.tensor(row).abs() for row in rows], batch_first=True)
    return {"input_ids": tokens, "attention_mask": (tokens > 0).long(), "labels": tokens[:, 0] % len(SCALE)}


def their_training(architecture: dict[str, Any], config: Config, steps: int, grouped: bool) -> Figures:
    rows = [[*one.prefix, *one.suffix] for one in inputs(steps * BATCH, 1)]
    if grouped:
        order = get_length_grouped_indices(
            [*map(len, rows)], BATCH, generator=torch.Generator().manual_seed(0)
        )
        rows = [rows[row] for row in order]
    recipe: Any = SimpleNamespace(model=lambda: classifier(architecture, torch.float32), collate=padded)
    ends: list[float] = []
    counter = iter(range(1, 2 * steps + 1))
    peers.train_in_order(
        recipe, rows * 2, config, lambda: None if next(counter) % steps else ends.append(now())
    )
    return {"answers": len(rows), "seconds": ends[1] - ends[0], "tokens": sum(map(len, rows))}


@torch.no_grad()
def grading(architecture: dict[str, Any], config: Config, steps: int, ours: bool) -> Figures:
    answers, device, dtype, ends = inputs(steps, PER_QUESTION), best_device(), torch.bfloat16, []
    if ours:
        with device:
            network = random_network(architecture, config, dtype).requires_grad_(False)
        plain = choose_packer(network, network, None, True, 512)
        packer, path = choose_path(network, network, plain, answers[:BATCH], 512, bf16=True)
        found = {"tokens": packer.tokens(answers), "path": path}
    else:
        model = classifier(architecture, dtype).eval()
        rows = sorted(([*one.prefix, *one.suffix] for one in answers), key=len)
        found = {"tokens": sum(map(len, rows))}
    for _ in range(2):
        if ours:
            logits_of(network, packer, answers)
        else:
            for start in range(0, len(rows), PEERS_GRADING_BATCH):
                batch = padded(rows[start : start + PEERS_GRADING_BATCH])
                model(batch["input_ids"].to(device), batch["attention_mask"].to(device))
        ends.append(now())
    return found | {"answers": len(answers), "seconds": ends[1] - ends[0]}


def measure(task: str, size: str, contender: str, steps: int, tiny: bool) -> Figures:
    qwen3 = catalog()["qwen3"]
    architecture = TINY_QWEN3 if tiny else qwen3["shared"] | qwen3["sizes"][size]
    path = {"model.fast_path": contender} if contender in ("plain", "varlen", "compiled") else {}
    config = parse_config({"model.lora": task == "train-lora", "train.group_size": GROUP} | path)
    with nullcontext() if torch.cuda.is_available() else kernel_on_cpus():
        if task == "grade":
            found = grading(architecture, config, steps, contender == "gradetune")
        elif path:
            found = our_training(architecture, with_overrides(config, {"train.precision": "bf16"}), steps)
        else:
            found = their_training(architecture, config, steps, contender == "trainer-grouped")
    if found.get("path", contender) != {"gradetune": "varlen"}.get(contender, contender):
        raise RuntimeError(f"it fell back to the path {found['path']}")
    if torch.cuda.is_available():
        found["peak_gib"] = torch.cuda.max_memory_allocated() / GIB
    hardware = detected([look_at_node()])
    peak = hardware.bf16_tflops * 1e12 if hardware and hardware.bf16_tflops else matmul_peak(config)
    # Padding is not counted, nor attention. Frozen weights need no gradient of their own.
    flops = (
        {"grade": 2, "train-lora": 4, "train": 6}[task] * of_qwen3(architecture).in_linears * found["tokens"]
    )
    return found | {
        "per_second": found["answers"] / found["seconds"],
        "of_peak": flops / found["seconds"] / peak,
    }


def tests_pass() -> bool:
    """Those that need a GPU, or without one those that stand in for them. They need no conftest.py."""
    chosen = ["-m", "", "-k", "on_a_gpu"] if torch.cuda.is_available() else ["-k", "kernel or dense_masks"]
    options = ["-q", "--noconftest", "-o", "pythonpath=platform tests", *chosen]
    command = [sys.executable, "-m", "pytest", *options, *(f"tests/{name}" for name in TESTS)]
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tiny", action="store_true", help="A tiny model in place of each size.")
    parser.add_argument("--steps", type=int, default=24)
    parser.add_argument("--no-tests", action="store_true", help="Only the benchmark.")
    parser.add_argument("--output", type=Path, default=Path("build/gpu.json"))
    options, began = parser.parse_args(), time.monotonic()
    if not (options.tiny or torch.cuda.is_available()):
        parser.error("there is no CUDA GPU. --tiny runs without one.")
    options.output.parent.mkdir(parents=True, exist_ok=True)
    shown = (
        "per_second",
        "times_the_first",
        "of_peak",
        "peak_gib",
        "planned_gib",
        "step_ms",
        "planned_step_ms",
    )
    print(f"| task | size | contender | {' | '.join(shown)} | path |\n{'| --- ' * (len(shown) + 4)}|")
    results, first = [], dict[str, float]()
    for task, size, contender in ROWS:
        work = partial(measure, task, size, contender, options.steps, options.tiny)
        try:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                row = work() if options.tiny else process.submit(work).result()
            row["times_the_first"] = row["per_second"] / first.setdefault(task, row["per_second"])
        except Exception as error:
            row = {"failure": first_line(error)}
        cells = [f"{row[key]:.3g}" if key in row else "" for key in shown]
        print(
            f"| {' | '.join([task, size, contender, *cells, row.get('failure') or row.get('path', '')])} |",
            flush=True,
        )
        results.append({"task": task, "size": size, "contender": contender} | row)
        device = torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
        options.output.write_text(json.dumps({"device": device, "results": results}, indent=1))
    print(f"It took {(time.monotonic() - began) / 60:.1f} minutes.")
    raise SystemExit(not (options.no_tests or tests_pass()) or any("failure" in row for row in results))


if __name__ == "__main__":
    main()
