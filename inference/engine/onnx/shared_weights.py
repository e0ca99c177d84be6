"""Options for saving an optimised copy of a model, and for loading it with its weights mapped.

Every session that loads the copy, in any worker, shares the one set of pages.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inference.engine.report import SHARED_MODEL, SHARED_WEIGHTS
from inference.schema.options import overlay

WORTH_SHARING = 2**20


def saving_options(options: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    entries = {
        "session.optimized_model_external_initializers_file_name": SHARED_WEIGHTS,
        "session.optimized_model_external_initializers_min_size_in_bytes": "1024",
        "session.save_external_prepacked_constant_initializers": "1",
    }
    saving = {"optimized_model_filepath": str(folder / SHARED_MODEL), "config_entries": entries}
    return overlay(options, {"session_options": saving})


def loading_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return overlay(options, {"session_options": {"graph_optimization_level": "disable"}})
