"""The load check itself, which runs in a child process."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import onnx

from inference.engine.batch_policy import MOST_ELEMENTS
from inference.engine.batching.proof import why_unproved
from inference.engine.cuda.guards import add_guards
from inference.engine.cuda.memory import own_memory
from inference.engine.cuda.node_placement import is_mostly_on_cpu
from inference.engine.cuda.precision import tf32_is_harmless
from inference.engine.devices import find_cuda
from inference.engine.load_check import inspection, merge_probe, merge_timing
from inference.engine.merging import count_elements
from inference.engine.onnx import shared_weights
from inference.engine.onnx.cuda_start import start_device
from inference.engine.onnx.opening import open_on_gpu
from inference.engine.onnx.runner import Runner
from inference.engine.onnx.runtime import (
    CUDA_PROVIDER,
    RECORD_PLACEMENT,
    nodes_by_device,
    open_session,
    run_options,
)
from inference.engine.report import (
    GUARDED_MODEL,
    SHARED_MODEL,
    SHARED_WEIGHTS,
    TOO_HEAVY,
    UNTRIED,
    Facts,
    GpuForm,
    LoadReport,
    has_convolutions,
)
from inference.engine.spec import ModelSpec
from inference.engine.warmup import warm_up
from inference.errors import BadRequest, TimedOut, TooLarge
from inference.schema.options import Options, StoredOptions
from inference.schema.signature import Tensors
from inference.schema.synthetic_inputs import DYNAMIC_SIZES, make_inputs, same
from inference.schema.triton.messages import StoredConfig
from inference.system.child import private_memory
from inference.system.resources import usable_cpus

PROBE_SECONDS = 30
LOOP_PROBE_SECONDS = 1  # A made-up trip count may well never end.
# Unless a preset asks, merging is tried only if a row takes less than this.
HEAVY_SECONDS = 1

# An input's values can set how long these take, or how much they allocate.
UNSTEADY = {
    *("AffineGrid", "BlackmanWindow", "CenterCropPad", "Col2Im", "ConstantOfShape", "DFT"),
    *("Expand", "HammingWindow", "HannWindow", "If", "ImageDecoder", "Loop", "MaxUnpool"),
    *("MelWeightMatrix", "NonMaxSuppression", "OneHot", "Pad", "Range", "RegexFullMatch"),
    *("Resize", "RoiAlign", "STFT", "Scan", "SequenceMap", "Tile", "Upsample"),
}


def check(
    digest: str,
    path: str,
    options: StoredOptions,
    gpu: int | None,
    scratch: str,
    triton_config: StoredConfig | None = None,
) -> Iterator[dict[str, Any]]:
    """Yields a report once the model has loaded, and a better one after each further check."""
    unprofiled = Options(**options).with_session_options(enable_profiling=False)
    spec = ModelSpec(digest, Path(path), unprofiled, gpu, triton_config=triton_config or {})
    model = inspection.read_model(spec.path)
    inspection.check_loadable(model, spec.path.parent)
    gpu_growth = _watch_gpu(gpu)
    runner, report = _load_on_cpu(model, spec) if gpu is None else load_on_gpu(model, spec, scratch)
    warm_up(spec, report.signature, runner.run)
    report = replace(report, gpu_memory=max(report.gpu_memory, gpu_growth()))
    yield asdict(report)

    # The model loads, and from here on only its GPU's own failure may refuse it.
    unproved = why_unproved(model, spec.path.parent)
    report = replace(report, unproved_because=unproved, unmerged_because=unproved or UNTRIED)
    yield asdict(report)
    with suppress(BadRequest, TooLarge, TimedOut, MemoryError):
        report, inputs, expected = _probe(runner, report)
        report = replace(report, gpu_memory=max(report.gpu_memory, gpu_growth()))
        yield asdict(report)
        if not unproved:
            with suppress(Exception):
                for report in _try_merging(model, spec, runner, report, inputs):  # noqa: B020
                    yield asdict(report)
        if gpu is None and _weight_bytes(model, spec) >= shared_weights.WORTH_SHARING:
            del runner
            yield asdict(_share(model, spec, report, Path(scratch), inputs, expected))


def _try_merging(
    model: onnx.ModelProto, spec: ModelSpec, runner: Runner, report: LoadReport, row: Tensors
) -> Iterator[LoadReport]:
    """Finds whether merging is safe, and then whether it pays, as far as either can matter."""
    assert report.probe_size
    is_large = 2 * count_elements(row) > MOST_ELEMENTS
    is_heavy = report.has_convolutions or is_large or report.probe_seconds > HEAVY_SECONDS
    if is_heavy and spec.options.max_batch_size <= 1:
        yield replace(report, unmerged_because=TOO_HEAVY)
        return
    why = merge_probe.why_unbatchable(model, spec, report.signature, runner, report.probe_size)
    yield (tried := replace(report, unmerged_because=why))
    if not (why or is_heavy):
        run = partial(runner.run, output_names=report.signature.output_names)
        seconds_of = merge_timing.timer(run, on_gpu=spec.gpu is not None)
        yield merge_timing.with_timing(tried, report.probe_size, seconds_of)


def _watch_gpu(gpu: int | None) -> Callable[[], int]:
    """Returns a function that says how much of the GPU has been taken since, beyond a context."""
    if gpu is None:
        return lambda: 0
    start_device(gpu)
    device = find_cuda().gpus[gpu]
    before = own_memory(device)
    return lambda: own_memory(device) - before


def _threads(facts: Facts) -> int:
    """Merging is timed on one thread, as a busy worker runs. Convolutions are not timed."""
    return usable_cpus() if has_convolutions(facts) else 1


def _load_on_cpu(model: onnx.ModelProto, spec: ModelSpec) -> tuple[Runner, LoadReport]:
    facts, before = inspection.facts(model), private_memory()
    session = open_session(spec.path, spec.options, None, _threads(facts))
    grown = private_memory() - before
    signature = inspection.read_signature(session, model)
    steady = all(
        node.op_type not in UNSTEADY and node.domain in ("", "ai.onnx", "ai.onnx.ml")
        for node in inspection.all_nodes(model)
    )
    report = LoadReport(
        signature.to_json(),
        facts,
        private_memory=max(grown, _weight_bytes(model, spec)),
        has_steady_cost=steady,
    )
    return Runner(session, signature), report


def load_on_gpu(model: onnx.ModelProto, spec: ModelSpec, scratch: str) -> tuple[Runner, LoadReport]:
    form = _find_gpu_form(model, Path(scratch))
    options = spec.options.with_default_entries(RECORD_PLACEMENT)
    session = open_on_gpu(spec, options, form, Path(scratch))
    signature = inspection.read_signature(session, model)
    on_cpu, on_gpu = nodes_by_device(session)
    report = LoadReport(
        signature.to_json(),
        inspection.facts(model),
        private_memory=0,
        gpu_memory=_weight_bytes(model, spec),
        gpu_nodes=on_gpu.total(),
        cpu_operators=dict(on_cpu.most_common()),
        is_mostly_on_cpu=is_mostly_on_cpu(on_cpu, on_gpu),
        gpu_form=form,
        provider_options=session.get_provider_options()[CUDA_PROVIDER],
    )
    return Runner(session, signature, form["input_ranges"]), report


def _find_gpu_form(model: onnx.ModelProto, scratch: Path) -> GpuForm:
    guarded = deepcopy(model)  # The proof and the signature are of the user's own graph.
    guards = add_guards(guarded)
    if guards.is_changed:
        (scratch / GUARDED_MODEL).write_bytes(guarded.SerializeToString())
    return {
        "input_ranges": guards.input_ranges,
        "is_guarded": guards.is_changed,
        "tf32_is_harmless": tf32_is_harmless(model),
    }


def _weight_bytes(model: onnx.ModelProto, spec: ModelSpec) -> int:
    files = [spec.path, *(spec.path.parent / name for name in inspection.external_files(model))]
    return sum(file.stat().st_size for file in files)


def _probe(runner: Runner, report: LoadReport) -> tuple[LoadReport, dict[str, Any], list[Any]]:
    """Finds made-up inputs that the model accepts."""
    options, clock = run_options(), merge_timing.run_clock(on_gpu=bool(report.provider_options))
    limit = LOOP_PROBE_SECONDS if "Loop" in report.facts["operators"] else PROBE_SECONDS
    threading.Timer(limit, setattr, (options, "terminate", True)).start()
    for size in DYNAMIC_SIZES:
        inputs = make_inputs(report.signature, size=size)
        with suppress(BadRequest):
            runner.run(inputs, report.signature.output_names, options)
            started = clock()
            outputs = runner.run(inputs, report.signature.output_names, options)
            seconds = clock() - started
            return replace(report, probe_size=size, probe_seconds=seconds), inputs, outputs
    raise BadRequest("the model accepts no made-up input")


def _share(
    model: onnx.ModelProto,
    spec: ModelSpec,
    report: LoadReport,
    folder: Path,
    inputs: Tensors,
    expected: list[Any],
) -> LoadReport:
    """Saves the optimised copy. Not every model survives that, so it must answer just the same."""
    open_session(spec.path, shared_weights.saving_options(spec.options, folder), None, 1)
    options = shared_weights.loading_options(spec.options)
    options = options.with_session_options(optimized_model_filepath="")
    before = private_memory()
    copy = open_session(folder / SHARED_MODEL, options, None, _threads(report.facts))
    grown = private_memory() - before
    signature = inspection.read_signature(copy, model)
    outputs = Runner(copy, signature).run(inputs, signature.output_names)
    if signature.inputs != report.signature.inputs or not same(expected, outputs):
        return report
    weights = folder / SHARED_WEIGHTS
    if not weights.exists() or weights.stat().st_size < shared_weights.WORTH_SHARING:
        return report
    private = max(grown, (folder / SHARED_MODEL).stat().st_size)
    return replace(report, private_memory=private, shared_memory=weights.stat().st_size)
