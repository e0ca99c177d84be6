"""Models from Hugging Face, for `ortsite add`."""

import os

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

PREFIX = "hf:"
