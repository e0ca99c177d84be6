"""Follows docs/training.md on a machine that has only a server's address and a key."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks.mlflow_server import environment
from benchmarks.servers import ROOT, ortsite
from tests.support import needs

pytestmark = pytest.mark.real

BLOCK = re.compile(r"^```\w+ trainer ?(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:[^$].*\n)*)", re.MULTILINE)
# This follows each training script, and so asks the very model that was exported.
RECORD = """
import pandas as pd
new = pd.read_csv("new.csv")[X.columns].astype("float32")
own = pd.DataFrame(model.predict_proba(new), columns=sorted(set(y)))
own.assign(label=model.predict(new)).to_csv(__file__ + ".csv", index=False)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    needs.mlflow()
    folder = tmp_path_factory.mktemp("laptop")
    with ortsite(tmp_path_factory.mktemp("server") / "data", "--processes", "2") as server:
        variables = environment() | {"HOME": str(folder)}
        variables |= {"ONNX_SERVER_URL": server.url, "ONNX_SERVER_API_KEY": server.key}
        variables |= {"XDG_DATA_HOME": str(folder / "share"), "OMP_NUM_THREADS": "1"}
        prelude = f'ortsite() {{ "{sys.executable}" "{ROOT}/manage.py" "$@"; }}\n'
        for file, text in BLOCK.findall((ROOT / "docs" / "training.md").read_text()):
            if file:
                (folder / file).write_text(text + RECORD if file.startswith("train_") else text)
            for command, shown in COMMAND.findall(text):
                done = subprocess.run(
                    ["bash", "-c", prelude + command],
                    cwd=folder,
                    env=variables,
                    capture_output=True,
                    text=True,
                )
                assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
                pattern = re.escape(shown.strip()).replace(re.escape("..."), ".*")
                printed = done.stdout.strip()
                assert not shown or re.fullmatch(pattern, printed, re.DOTALL), printed
    return folder


@pytest.mark.parametrize("trainer", ["sklearn", "xgboost", "lightgbm"])
def test_the_scored_file_has_the_trainer_s_own_predictions(folder, trainer):
    new, scored = (
        pd.read_csv(folder / f"{name}.csv", dtype={"id": str}) for name in ("new", trainer)
    )
    own = pd.read_csv(folder / f"train_{trainer}.py.csv")
    assert new["monthly spend"].isna().sum() > 50
    assert scored["id"].tolist() == new["id"].tolist()
    assert own["label"].nunique() == 3
    assert scored.iloc[:, 1].tolist() == own.pop("label").tolist()
    by_class = scored.iloc[:, 2:].rename(columns=lambda name: name.rpartition("_")[2])
    np.testing.assert_allclose(by_class[own.columns], own, atol=1e-5, rtol=0)


def test_the_commands_leave_no_data_folder_on_that_machine(folder):
    assert not (folder / "share").exists()
