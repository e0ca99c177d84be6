"""Finds the options that are each valid, and would have no effect together or on this model."""

from inference.errors import BadRequest
from inference.schema.options import Options, OwnOptions, StoredOptions
from inference.schema.signature import Signature
from inference.wording import quote, suggestion


def check_preset(options: StoredOptions) -> None:
    """Refuses what no session's own options could bring into effect."""
    if options.get("max_batch_wait_ms") and not options.get("max_batch_size"):
        raise BadRequest("options.max_batch_wait_ms has no effect without max_batch_size")


def ignored_options(options: Options, on_gpu: bool) -> list[str]:
    """Returns the names of those that have no effect."""
    session, cuda = options.session_options, options.cuda_options
    # For each option that depends on something else, whether that holds.
    applies = {
        "max_batch_wait_ms": options.max_batch_size > 1,
        "cuda_options": on_gpu,
        "cuda_options.tunable_op_tuning_enable": cuda.get("tunable_op_enable"),
        "cuda_options.tunable_op_max_tuning_duration_ms": cuda.get("tunable_op_tuning_enable"),
        "session_options.inter_op_num_threads": session.get("execution_mode") == "parallel",
        "session_options.enable_mem_pattern": session.get("execution_mode") != "parallel",
        "session_options.log_verbosity_level": session.get("log_severity_level") == 0,
        "session_options.profile_file_prefix": session.get("enable_profiling"),
    }
    given = {
        **options.to_json(),
        **{f"session_options.{name}": value for name, value in session.items()},
        **{f"cuda_options.{name}": value for name, value in cuda.items()},
    }
    return [name for name, holds in applies.items() if given.get(name) and not holds]


def ignored_for_pipeline(options: Options) -> list[str]:
    """Each of its steps runs with the options of its own model."""
    given = options.to_json().keys() - {"request_timeout", "keep_warm"}
    return sorted(given if options.device == "cuda" else given - {"device"})


def check_axis_overrides(options: Options, signature: Signature) -> None:
    """The runtime passes over a name that no input's axis has."""
    if signature.axis_names is None:
        return
    for name in options.session_options.get("free_dimension_overrides", {}):
        if name not in signature.axis_names:
            raise BadRequest(
                f"session_options.free_dimension_overrides: no input has an axis named "
                f"{quote(name)}; {suggestion(name, signature.axis_names)}"
            )


def check_stated_shapes(own: OwnOptions, signature: Signature) -> None:
    """Refuses an `input_shape` or `output_shape` that gives one named axis two sizes."""
    first: dict[str, tuple[int, str]] = {}
    for side, shapes, ports in signature.stated_shapes(own):
        for name, sizes in shapes.items():
            where = f"option.{side}, {quote(name)}"
            for axis, size in zip(ports[name].shape or (), sizes, strict=False):
                if isinstance(axis, str) and size >= 0:
                    expected, other = first.setdefault(axis, (size, where))
                    if size != expected:
                        raise BadRequest(
                            f"{where}: the axis {quote(axis)} is {size} here, and {expected} in "
                            f"{other}"
                        )
