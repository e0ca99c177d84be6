"""Options for saving an optimised copy of a model, and for loading it with its weights mapped.

Every session that loads the copy, in any worker, shares the one set of pages.
"""

from pathlib import Path

from inference.engine.report import SHARED_MODEL, SHARED_WEIGHTS
from inference.schema.options import Options

WORTH_SHARING = 2**20


def saving_options(options: Options, folder: Path) -> Options:
    entries = {
        "session.optimized_model_external_initializers_file_name": SHARED_WEIGHTS,
        "session.optimized_model_external_initializers_min_size_in_bytes": "1024",
        "session.save_external_prepacked_constant_initializers": "1",
    }
    path = str(folder / SHARED_MODEL)
    return options.with_session_options(optimized_model_filepath=path, config_entries=entries)


def loading_options(options: Options) -> Options:
    return options.with_session_options(graph_optimization_level="disable")
