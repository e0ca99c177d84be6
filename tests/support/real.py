"""Real models, converted from Hugging Face. Only tests that are marked `real` may use them."""

from benchmarks.converted import FLAGS, folder, source
from tests.support.clients import new_name

__all__ = ["add", "folder", "serve_here", "source"]

CONVERTING_SECONDS = 1800  # The first conversion also installs PyTorch.


def add(server, model, *flags):
    """Adds the model to a real server as version 1, and returns its name there."""
    name = new_name()
    server.command("add", name, "1", source(model), *FLAGS, *flags, seconds=CONVERTING_SECONDS)
    return name


def serve_here(model):
    from ortsite.commands.add import add_source  # Django is set up after this module is imported.

    add_source(name := new_name(), "1", folder(model))
    return name
