"""The long suite, which `make test-real` runs. It installs PyTorch and converts real models."""
