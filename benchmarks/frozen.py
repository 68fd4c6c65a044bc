"""The speed of the frozen model and of a default grader, beside their peers. Run it on an idle machine.

    python benchmarks/frozen.py semeval-5way.zip encoder workers store
    python benchmarks/frozen.py semeval-5way.zip graders precision --grader FOLDER --baseline FOLDER CHECKOUT

The answers are SciEntsBank's. Contenders take turns, and each figure is the median of the turns.
ONNX Runtime and OpenVINO are timed if they are installed, with `onnx`. Install OpenVINO with
`--no-deps`, which leaves out its telemetry.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections import Counter, defaultdict
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np

from gradetune.config.schema import DataConfig
from gradetune.config.search import ENTAILMENT_MODELS
from gradetune.data.sources import read_corpus
from gradetune.data.splits import shuffled
from gradetune.environment import temporarily

TURNS, SHORT, LONG, BATCH, CHUNKS = 3, 240, 4, 16, 16
GRADING = """
import json, sys
from gradetune import Grader
grader = Grader.load(sys.argv[1])
for line in sys.stdin:
    print(len(grader.grade(json.loads(line))), flush=True)
"""


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def padded(inputs):
    """Sorted by length, in batches."""
    rows = sorted((one.prefix + one.suffix for one in inputs), key=len)
    for part in (rows[start : start + BATCH] for start in range(0, len(rows), BATCH)):
        tokens = np.array([row + (0,) * (len(part[-1]) - len(row)) for row in part])
        yield {"input_ids": tokens, "attention_mask": (tokens > 0).astype(np.int64)}


def runtimes(model, batches, file):
    import torch

    if not find_spec("onnx"):
        return {}
    names, found = [*batches[0]], {}
    example, axes = tuple(map(torch.tensor, batches[0].values())), {name: [0, 1] for name in names}
    torch.onnx.export(model, example, file, input_names=names, dynamic_axes=axes, dynamo=False)
    if find_spec("onnxruntime"):
        import onnxruntime

        session = onnxruntime.InferenceSession(file)
        found["ONNX Runtime"] = lambda: [session.run(None, batch) for batch in batches]
    if find_spec("openvino"):
        import openvino

        compiled = openvino.Core().compile_model(file, "CPU")
        found["OpenVINO"] = lambda: [compiled(batch) for batch in batches]
    return found


def encoder(answers, options):
    import torch
    from transformers import AutoModelForSequenceClassification

    from gradetune.modeling.devices import multiply
    from gradetune.modeling.entailment import FrozenEncoder
    from gradetune.modeling.pretrained import fetch
    from gradetune.signals.tagger import Tagging

    ours = FrozenEncoder(folder := fetch(ENTAILMENT_MODELS[0]), 512)
    inputs = ours.prompt.encode(answers[:SHORT], [Tagging(a.reference_answer, 0, 0) for a in answers[:SHORT]])
    model, batches = AutoModelForSequenceClassification.from_pretrained(folder).eval(), [*padded(inputs)]
    dtype, width = torch.bfloat16 if ours.gains_from_bf16 else torch.float32, model.config.hidden_size
    states, weight = torch.randn(1024, width, dtype=dtype), torch.randn(4 * width, width, dtype=dtype)
    # As many of these products as have the operations of the linear layers, for all tokens and layers.
    products = round(sum(map(len, inputs)) * 3 * ours.layers / 1024)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        contenders = runtimes(model, batches, f"{scratch}/model.onnx") | {
            "matrix products alone": lambda: [multiply(states, weight, None).shape for _ in range(products)],
            "gradetune": partial(ours.outputs, inputs, ours.gains_from_bf16),
            "transformers": lambda: [model(*map(torch.tensor, batch.values())) for batch in batches],
        }
        model.to(dtype)
        turns = [{name: timed(work) for name, work in contenders.items()} for _ in range(TURNS)]
    for name in contenders:
        print(f"{name}: {SHORT / median(turn[name] for turn in turns):.1f} answers a second, in {dtype}")


def graders(answers, options):
    """Each in a process of its own. The baseline runs the code of its own checkout."""
    texts = ("question", "reference_answer", "student_answer")
    short = [{text: getattr(a, text) for text in texts} for a in answers]
    long = [
        {text: " ".join(one[text] for one in short[60 * n :][:60])[:1500] for text in texts}
        | {"question": "Why?"}
        for n in range(LONG)
    ]
    contenders = {"gradetune": (options.grader, Path(__file__).parents[1]), "baseline": options.baseline}
    found, running = defaultdict(list), {}

    def grade(name, part):
        print(json.dumps(part), file=running[name].stdin, flush=True)
        assert int(running[name].stdout.readline()) == len(part)

    def start(name, folder, checkout):
        variables = os.environ | {"PYTHONPATH": f"{checkout}/platform"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": variables}
        running[name] = processes.enter_context(
            subprocess.Popen([sys.executable, "-c", GRADING, folder], **pipes)
        )
        grade(name, short[-1:])

    with ExitStack() as processes:
        for _, (name, own) in product(range(TURNS), contenders.items()):
            found[name, "seconds to the first grade"].append(timed(partial(start, name, *own)))
        parts = [("answers a second", short[64 * n :][:64]) for n in range(3 * TURNS)]
        for (figure, part), name in product([*parts, *[("long ones a second", long)] * TURNS], contenders):
            found[name, figure].append(len(part) / timed(partial(grade, name, part)))
        for name, process in running.items():
            status = Path(f"/proc/{process.pid}/status").read_text()
            found[name, "GiB"].append(int(status.partition("VmHWM:")[2].split()[0]) / 2**20)
    for (name, figure), values in sorted(found.items()):
        print(f"{name}: {median(values):.2f} {figure} ({min(values):.2f} to {max(values):.2f})")


def precision(answers, options):
    """Without bf16's instructions, its rounding of each product's inputs and output is emulated."""
    import torch

    from gradetune import Grader
    from gradetune.modeling import devices, frozen_deberta

    def emulated(states, weight, bias, gelu=False):
        if weight.dtype == torch.float32:
            return devices.multiply(states, weight, bias, gelu)
        product = devices.multiply(states.bfloat16().float(), weight.float(), bias.float()).bfloat16()
        return torch.nn.functional.gelu(product) if gelu else product

    if not devices.has_bf16(devices.best_device()):
        frozen_deberta.multiply = emulated
    answers, found, runs = answers[: options.answers], {}, Counter()
    for bf16 in (False, True):
        grader = Grader.load(options.grader)
        frozen, run = grader.reader.encoder, grader.reader.encoder.run
        frozen.gains_from_bf16, frozen._stores = bf16, True
        frozen.run = lambda own, bf16, run=run: runs.update({bf16: len(own)}) or run(own, bf16)
        runs.clear()
        found[bf16] = grader.grade(answers)
    pairs = [*zip(*found.values(), strict=True)]
    changed = {
        key: sum(getattr(a, key) != getattr(b, key) for a, b in pairs)
        for key in ("predicted_grade", "needs_review", "flags")
    }
    moved = max(abs(a.confidence - b.confidence) for a, b in pairs)
    print(f"Of {len(answers)} answers, {runs[False]} were done again in fp32. Changed: {changed}.")
    print(f"A confidence moved by at most {moved:.4f}.")


def workers(answers, options):
    """Ray Data fills an empty feature store, as in a study. The time includes the workers' start."""
    from gradetune.cluster.bulk import on_workers
    from gradetune.cluster.connection import connected
    from gradetune.config.schema import ClusterConfig
    from gradetune.modeling.pretrained import fetch

    folder, seconds = fetch(ENTAILMENT_MODELS[0]), {}

    def start(features):
        from gradetune.modeling.entailment import FrozenEncoder
        from gradetune.modeling.feature_store import SHARED
        from gradetune.signals.tagger import Tagging

        os.environ[SHARED] = features
        frozen = FrozenEncoder(folder, 512, stores=True)
        inputs = frozen.prompt.encode(answers, [Tagging(a.reference_answer, 0, 0) for a in answers])
        return lambda number: len(frozen.run(inputs[256 * number :][:256], frozen.gains_from_bf16).cut)

    with connected():
        for count in (1, 2):
            layout = ClusterConfig(workers=count, cpus_per_worker=1, gpus_per_worker=0)
            with tempfile.TemporaryDirectory() as features:
                began = time.perf_counter()
                encoded = sum(on_workers(partial(start, features), CHUNKS, layout, {}))
                seconds[count] = time.perf_counter() - began
            print(f"{count} workers of one core: {encoded / seconds[count]:.1f} answers a second")


def store(answers, options):
    """With rows of the default model's size, in the chunks that a study encodes."""
    from gradetune.modeling.feature_store import FeatureStore
    from gradetune.modeling.prompt import Encoded

    def through(inputs):
        own = FeatureStore("model")
        for start in range(0, len(inputs), 256):
            own.through(lambda part: np.ones((len(part), 2307), np.float32), inputs[start : start + 256])

    for count in (12_500, 25_000, 50_000):
        inputs = [Encoded((n, *range(20)), tuple(range(15))) for n in range(count)]
        with tempfile.TemporaryDirectory() as scratch, temporarily({"GRADETUNE_HOME": scratch}):
            writing, reading = (timed(partial(through, inputs)) for _ in range(2))
            tracemalloc.start()
            through(inputs)
            peak = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
        print(f"{count} answers: {writing:.1f} s to write, and {reading:.1f} s and {peak:.0f} MiB to read")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = {part.__name__: part for part in (encoder, graders, precision, workers, store)}
    parser.add_argument("data")
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--grader", help="A default SciEntsBank grader's folder.")
    parser.add_argument(
        "--baseline", nargs=2, help="Another release's grader, and a checkout of that release."
    )
    parser.add_argument("--answers", type=int, help="For `precision`. Unset: all the test answers.")
    options = parser.parse_args()
    answers = read_corpus(options.data, DataConfig(corpus="scientsbank")).answers
    for part in options.parts:
        parts[part](shuffled([a for a in answers if a.split.startswith("test")]), options)


if __name__ == "__main__":
    main()
