"""No embedding depends on the other texts in its run, whatever the model makes of padding."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import strategies as st

from inference.codecs.exchange import Target
from inference.engine.limits import Limits
from inference.engine.loaded_model import LoadedModel
from inference.engine.report import LoadReport
from inference.engine.run_slots import RunSlots
from inference.engine.scheduler import Scheduler
from inference.engine.spec import ModelSpec
from inference.engine.ticket import Ticket
from inference.schema.element_types import BY_NAME
from inference.schema.options import Options
from inference.schema.signature import Port, Signature
from inference.system.run_folder import RunFolder
from inference.system.worker_table import WorkerTable
from inference.tasks.text import tokens
from inference.tasks.text.embedding.task import TEXT
from tests.support import models
from tests.support.clients import eventually
from tests.support.properties import for_all
from tests.tasks.versions import IDS

SIGNATURE = Signature(
    {"input_ids": IDS, "attention_mask": Port("attention_mask", BY_NAME["int64"], ("N", "S"))},
    {"hidden": Port("hidden", BY_NAME["float32"], ("N", "S", 1))},
)
SETTINGS = {
    "pooling": "mean",
    "normalize": False,
    "max_tokens": 40,
    "output": "hidden",
    "prompt": "",
    "lowercase": False,
    "tokenizer": "tokenizer.json",
}


def honest(values, mask):
    return values + (values * mask).sum(1, keepdims=True) / mask.sum(1, keepdims=True)


def ignores_mask(values, mask):
    return values + values.mean(1, keepdims=True)


def convolves(values, mask):
    return honest(values, mask) + np.pad(values[:, 1:], ((0, 0), (0, 1)))


def rescales_when_wide(values, mask):
    return honest(values, mask) * (2 if values.shape[1] > 12 else 1)


def differs_at_one_width(values, mask):
    return honest(values, mask) + (values.shape[1] == 9)


def pools_pairs(values, mask):
    """Only a text with an odd number of tokens has its last one paired with padding."""
    partners = np.minimum(np.arange(values.shape[1]) ^ 1, values.shape[1] - 1)
    return values + values[:, partners]


FAULTY = (ignores_mask, convolves, rescales_when_wide, differs_at_one_width, pools_pairs)


@cache
def worker_table(folder):
    return WorkerTable(RunFolder(folder), 1)


class Served:
    """The text task and a real queue, in front of a model that is a function of NumPy's."""

    on_gpu = False

    def __init__(self, function, folder):
        self.function, self.shapes, self.is_open = function, [], threading.Event()
        self._encoder = tokens.Encoder(folder / "tokenizer.json")
        report = LoadReport(
            SIGNATURE.to_json(),
            {"operators": {}},
            0,
            unproved_because="",
            unmerged_because="",
            overhead_elements=64,
        )
        spec = ModelSpec("0", Path(), Options(), None)
        slots = RunSlots(Limits(1, 1, None, 2**30), worker_table(folder))
        backend = SimpleNamespace(run=self._compute, may_run_inline=False)
        self._model = LoadedModel(spec, spec, report, backend, Scheduler(slots))

    def _compute(self, tensors, names, ticket):
        self.shapes.append(tensors["input_ids"].shape)
        assert self.is_open.wait(20)
        values = tensors["input_ids"] + np.float32(1)
        return [self.function(values, tensors["attention_mask"])[..., None]], 1, 1

    def companion(self, name, load):
        return self._encoder

    def run(self, tensors, names):
        return self._model.run_queued(tensors, names, Ticket(time.monotonic() + 60))[0]

    def embed(self, *texts):
        target = Target("m", "1", SIGNATURE, {"text": SETTINGS}, is_proved=True)
        return TEXT.decode(target, {"input": texts}).run(self)[0].ravel().tolist()

    def embed_at_once(self, texts):
        """Each text has a caller of its own, and all are waiting when the model comes free."""
        self.is_open.clear()
        self.shapes.clear()
        waiting = self._model.queue._line.waiting
        with ThreadPoolExecutor(len(texts) + 1) as pool:
            pool.submit(self.embed, "a")
            eventually(lambda: time.sleep(0.001) or self.shapes)
            calls = [pool.submit(self.embed, text) for text in texts]
            eventually(lambda: time.sleep(0.002) or len(waiting.get("", ())) == len(texts))
            self.is_open.set()
        return [call.result()[0] for call in calls]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    RunFolder(folder).root.mkdir(exist_ok=True)
    return models.write(folder, {"tokenizer.json": models.words()["tokenizer.json"]})


TEXTS = st.lists(
    st.lists(st.sampled_from("akz"), min_size=1, max_size=20).map(" ".join), min_size=2, max_size=8
)


@for_all(st.sampled_from((honest, *FAULTY)), TEXTS)
def test_no_text_changes_another_s_embedding(folder, function, texts):
    served = Served(function, folder)
    served.is_open.set()
    alone = [served.embed(text)[0] for text in texts]
    assert served.embed_at_once(texts) == pytest.approx(alone, rel=1e-6)
    anew = Served(function, folder)
    anew.is_open.set()
    assert anew.embed(*texts) == pytest.approx(alone, rel=1e-6)


def letters(*lengths):
    return [" ".join("k" * length) for length in lengths]


def test_callers_texts_are_padded_into_one_run_and_each_width_is_tried_once(folder):
    served = Served(honest, folder)
    served.embed_at_once(letters(7, 9, 8))
    assert served.shapes[-1] == (3, 9)
    served.embed_at_once(letters(7, 9, 8))
    assert served.shapes == [(1, 1), (3, 9)]


@pytest.mark.parametrize("function", FAULTY)
def test_where_padding_shows_only_texts_of_equal_length_share_a_run(folder, function):
    served = Served(function, folder)
    served.embed_at_once(letters(9, 13))
    served.embed_at_once(letters(9, 13, 9))
    assert sorted(served.shapes) == [(1, 1), (1, 13), (2, 9)]


def test_a_lone_text_costs_one_run(folder):
    served = Served(honest, folder)
    served.is_open.set()
    served.embed(*letters(9))
    assert served.shapes == [(1, 9)]


def test_a_sample_that_looks_like_padding_shows_nothing(tmp_path):
    """The sample's words are unknown here, and the id for those is 0."""
    tokenizer = json.loads(models.words()["tokenizer.json"])
    tokenizer["model"]["vocab"] = {"?": 0, "k": 1}
    RunFolder(tmp_path).root.mkdir(exist_ok=True)
    served = Served(
        ignores_mask, models.write(tmp_path, {"tokenizer.json": json.dumps(tokenizer).encode()})
    )
    served.is_open.set()
    alone = [served.embed(text)[0] for text in letters(7, 9)]
    assert served.embed_at_once(letters(7, 9)) == alone
    assert served.embed(*letters(7, 9)) == alone
