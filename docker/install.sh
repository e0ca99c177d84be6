#!/bin/sh
# install.sh FOLDER RUNTIME: a virtual environment with the pins of ./requirements.txt, and with
# this ONNX Runtime in place of the one there.
set -eu

python3 -m venv "$1"
grep -v '^onnxruntime' requirements.txt >"$1/requirements.txt"
"$1/bin/pip" install --no-cache-dir --no-deps --requirement "$1/requirements.txt" "$2"
"$1/bin/pip" check
