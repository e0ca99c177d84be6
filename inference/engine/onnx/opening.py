"""Opens a model as its load check has found that it must be, for whoever runs it."""

import os
import weakref
from contextlib import suppress
from pathlib import Path

import onnxruntime as ort

from inference.engine.onnx.runner import Runner
from inference.engine.onnx.runtime import open_session
from inference.engine.report import GUARDED_MODEL, GpuForm, LoadReport
from inference.engine.spec import ModelSpec
from inference.errors import BadRequest, TooLarge
from inference.schema.options import Options
from inference.schema.synthetic_inputs import make_inputs

LONGEST_WARM_UP_SECONDS = 2
WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"


def serving_options(options: Options) -> Options:
    """The load check has written the optimised model, and each process has its own profile."""
    prefix = options.session_options.get("profile_file_prefix", "profile")
    return options.with_session_options(
        optimized_model_filepath="", profile_file_prefix=f"{prefix}_{os.getpid()}"
    )


def open_on_gpu(
    spec: ModelSpec, options: Options, form: GpuForm, check_folder: Path
) -> ort.InferenceSession:
    model: Path | bytes = spec.path
    if form["is_guarded"]:
        # The runtime takes external data from another folder only for a model that is in memory.
        model = (check_folder / GUARDED_MODEL).read_bytes()
        options = options.with_default_entries({WEIGHTS_FOLDER: str(spec.path.parent)})
    if form["tf32_is_harmless"] and "use_tf32" not in options.cuda_options:
        options = options.overridden({"cuda_options": {"use_tf32": True}})
    return open_session(model, options, spec.gpu, threads=1)


def make_runner(session: ort.InferenceSession, report: LoadReport) -> Runner:
    """Returns a runner that is warm, or else that writes its profile when it is dropped."""
    runner = Runner(session, report.signature, report.gpu_form["input_ranges"])
    if session.get_session_options().enable_profiling:
        weakref.finalize(runner, session.end_profiling)
    else:
        run_made_up(runner, report)
    return runner


def run_made_up(runner: Runner, report: LoadReport, *options: ort.RunOptions) -> None:
    """Only a GPU's own failure is raised, as a model may well refuse such inputs."""
    if report.probe_size and report.probe_seconds < LONGEST_WARM_UP_SECONDS:
        with suppress(BadRequest, TooLarge):
            inputs = make_inputs(report.signature, size=report.probe_size)
            runner.run(inputs, report.signature.output_names, *options)
