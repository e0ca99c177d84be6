"""Lists the settings that a version has, and that are without effect."""

from inference.schema.option_effects import ignored_for_pipeline, ignored_options
from inference.schema.options import resolve
from models_app.models import Version


def ignored_by(version: Version) -> list[str]:
    from_files = (version.triton_config, *version.adapters.values())
    ignored = [name for each in from_files for name in each.get("ignored", ())]
    if session := version.serving:
        options = resolve(session.preset.options if session.preset else None, session.option)
        if version.pipeline:
            ignored += ignored_for_pipeline(options)
        else:
            ignored += ignored_options(options, on_gpu=bool(session.provider_options))
    return ignored
