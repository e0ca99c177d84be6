"""Runs a piece of a test's code in each of a server's workers."""

SITE = """
import os, sys, threading, time

def inject():
    while not getattr(sys.modules.get("inference.lifecycle.startup"), "_current", None):
        time.sleep(0.001)
    exec({code!r}, {{}})

os.register_at_fork(after_in_child=lambda: threading.Thread(target=inject, daemon=True).start())
"""


def injecting(folder, code):
    """The variables with which a server's workers run `code` once they have started."""
    folder.mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(SITE.format(code=code))
    return {"PYTHONPATH": str(folder)}
