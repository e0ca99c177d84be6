"""How a pipeline's steps are run."""

import io
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper
from PIL import Image

from inference.catalogue import snapshot
from inference.errors import BadRequest
from inference.lifecycle.startup import current_worker
from inference.schema.element_types import BY_NAME
from inference.schema.pipelines.definition import clean_definition
from inference.schema.pipelines.fitting import StepModel, make_plan
from inference.schema.signature import Port, Signature
from inference.schema.triton.view import TritonView
from inference.serving import quarantine
from inference.serving.pipelines.flow import Flow
from inference.serving.quarantine import Incident
from inference.system.memory import HOLDING
from models_app import store
from tests.support import models
from tests.support.clients import EXECUTE, eventually, ok, refused
from tests.support.models import node, tensor
from tests.support.pipelines import (
    chain,
    definition,
    diamond,
    graphs,
    made,
    put,
    step,
    subtracting,
    unsteady,
)
from tests.support.registry import ONE, factor, move


@pytest.fixture(scope="module")
def parts(api):
    return api.serve(unsteady(5)), api.serve(unsteady(2)), api.serve(subtracting())


@contextmanager
def before_queued_runs(hook):
    """The hook gets the tensors and the ticket of each run that goes through a queue."""
    engine = current_worker().engine
    infer = engine.infer

    def watched(spec, tensors, names, ticket):
        hook(tensors, ticket)
        return infer(spec, tensors, names, ticket)

    with mock.patch.object(engine, "infer", watched):
        yield


def statistics(api, name):
    return ok(api.get(f"/v2/models/{name}/stats"))["model_stats"][0]["inference_stats"]


def test_every_protocol_reaches_it(api, tcp, parts):
    name = made(api, diamond(*parts))
    assert factor(api, name) == factor(api, name, "1") == 3
    assert tcp.call(EXECUTE, model=name, version="1", data={"x": [2]}) == (EXECUTE, {"y": [6]})
    ok(api.get(f"/v2/models/{name}/ready"))


def test_independent_steps_run_at_once_under_one_deadline(api, parts):
    name, both, tickets = made(api, diamond(*parts)), threading.Barrier(2, timeout=30), []

    def meet(tensors, ticket):
        tickets.append((ticket.deadline, ticket.caller))
        if "x" in tensors:
            both.wait()

    with before_queued_runs(meet):
        assert factor(api, name) == 3
    assert len(tickets) >= 2
    assert len(set(tickets)) == 1


def test_it_needs_no_thread_but_its_own(api, parts):
    name = made(api, diamond(*parts))
    with mock.patch("inference.system.threads.Threads.submit", return_value=False):
        assert factor(api, name) == 3


def test_only_the_steps_of_the_outputs_asked_for_are_run(api):
    used, unused = api.serve(models.times(2)), api.serve(models.times(3))
    name = made(api, definition(step(used, "x", "y"), step(unused, "x", "z"), outputs="y z"))
    reply = ok(api.post(f"/v2/models/{name}/infer", json=ONE | {"outputs": [{"name": "y"}]}))
    assert [each["data"] for each in reply["outputs"]] == [[2]]
    counts = [statistics(api, each)["success"]["count"] for each in (name, used, unused)]
    assert counts == [1, 1, 0]


def test_a_steps_input_is_checked_at_each_run_and_its_failure_names_it(api):
    repeat = models.build([node("Concat", "x x", "y", axis=0)], [tensor("x")], [tensor("y", ["M"])])
    twice, same, minus = api.serve(repeat), api.serve(models.times(1)), api.serve(subtracting())
    outer = made(api, chain(made(api, diamond(twice, same, minus))))
    # The runtime would broadcast the one value over the two.
    refused(api.run(outer, {"x": [1]}), 400, f"): step 1 ('{minus}'): input 'b', axis 0 ('N')")
    assert statistics(api, minus)["fail"]["count"] == statistics(api, outer)["fail"]["count"] == 1


def test_strings_and_optional_inputs_pass(api):
    texts = api.serve(models.identity(models.STRING))
    many = [f"é{at}" for at in range(2000)]
    name = made(api, chain(texts, texts) | {"outputs": ["y", "x"]})
    assert ok(api.run(name, {"x": many})) == {"y": many, "x": many}
    name = made(api, chain(api.serve(models.optional_input())))
    assert [ok(api.run(name, body))["y"] for body in ({}, {"x": [1]})] == [False, True]


def test_a_zipmap_is_returned_with_its_classes_and_is_passed_on_as_a_matrix(api):
    labels = {"classlabels_strings": ["no", "yes"], "domain": "ai.onnx.ml"}
    scores = helper.make_map_type_proto(models.STRING, helper.make_tensor_type_proto(1, []))
    output = helper.make_value_info("y", helper.make_sequence_type_proto(scores))
    nodes, ports = [node("ZipMap", "x", "y", **labels)], [tensor("x", ["N", 2])]
    zipping = api.serve(models.build(nodes, ports, [output], domains=["ai.onnx.ml"]))
    name = made(api, chain(zipping, api.serve(models.times(2, ["N", 2])), zipping))
    assert ok(api.run(name, {"x": [[1, 3]]})) == {"y": [{"no": 2, "yes": 6}]}


def test_it_can_be_shadowed_and_be_a_shadow_whose_steps_are_not_counted(api):
    two, three = api.serve(models.times(2)), api.serve(models.times(3))
    name = made(api, chain(two))
    ok(put(api, name, chain(made(api, chain(three))), "2"), 201)
    ok(move(api, name, "1", shadow={"version": "2", "percent": 100}))

    def compared():
        assert factor(api, name) == 2
        results = ok(api.get(f"/api/models/{name}/aliases/production"))["shadow"]["results"]
        return results["compared"] and results

    assert eventually(compared)["largest_difference"] == 1
    assert statistics(api, three)["success"]["count"] == 0
    ok(move(api, name, "1"))


def test_a_shadow_s_own_files_are_fetched_before_it_runs(api):
    two = api.serve(models.times(2))
    name = made(api, chain(two))
    files = {"pipeline.json": json.dumps(chain(two)), "labels.txt": "a\n"}
    ok(api.put(f"/api/models/{name}/versions/2", content=models.zipped(files)), 201)
    ok(move(api, name, "1", shadow={"version": "2", "percent": 100}))
    digest = current_worker().follower.current().find(name, "2").record.digest
    with mock.patch.object(store, "obtain", wraps=store.obtain) as obtain:
        eventually(lambda: factor(api, name) and mock.call(digest) in obtain.mock_calls)
    ok(move(api, name, "1"))


def test_a_photo_can_be_sent_to_it(api):
    first = api.serve(models.identity(shape=["N", 3, 8, 8]))
    colours = api.serve(models.mean_colour())
    (port,) = ok(api.get(f"/api/models/{colours}/versions/1"))["inputs"]
    last = {"model": colours, "inputs": {port: "pixels"}, "outputs": {"logits": "logits"}}
    files = {
        "pipeline.json": json.dumps(definition(step(first, "x", "pixels"), last, outputs="logits")),
        "labels.txt": "red\ngreen\nblue\n",
    }
    name, photo = api.serve(models.zipped(files)), io.BytesIO()
    stated = {"image": {"mean": 0, "std": 1}}
    ok(api.patch(f"/api/models/{name}/versions/1", json=stated))
    Image.new("RGB", (8, 8), "blue").save(photo, "PNG")
    reply = api.post(
        f"/models/{name}", content=photo.getvalue(), headers={"Content-Type": "image/png"}
    )
    assert ok(reply)[0]["label"] == "blue"


def test_it_is_refused_before_any_step_while_one_of_its_models_cannot_run(api):
    first, last = api.serve(unsteady(17)), api.serve(unsteady(19))
    name, worker = made(api, chain(first, made(api, chain(last)))), current_worker()
    served = worker.follower.current().find(last, "1")
    with mock.patch.object(worker.plane._states[served], "in_flight", 10_000) as waiting:
        caller = worker.follower.current().identify(api.key).name
        with mock.patch.dict(worker.plane._states[served].callers, {caller: waiting}):
            refused(api.run(name, {"x": [1]}), 503, f"{last}/1", "--queue-limit")
    incident = Incident(3, 3, "crashed", time.time(), time.time() + 600)
    with mock.patch.object(quarantine, "read_incidents", return_value={served.identity: incident}):
        snapshot.announce()
        refused(api.run(name, {"x": [1]}), 503, f"its step {last}/1 cannot run", "set aside")
        refused(api.get(f"/v2/models/{name}/ready"), 503, "set aside")
    snapshot.announce()
    assert statistics(api, first)["success"]["count"] == 0
    assert factor(api, name) == 17 * 19


def test_no_step_starts_after_the_deadline(api, parts):
    name, runs = made(api, chain(parts[0], parts[1])), []

    def outlast(tensors, ticket):
        runs.append(ticket)
        while time.monotonic() <= ticket.deadline:
            time.sleep(0.01)

    with before_queued_runs(outlast):
        reply = api.post(f"/v2/models/{name}/infer", json=ONE | {"parameters": {"timeout": 20000}})
    refused(reply, 504, "step 1")
    assert len(runs) == 1


def test_a_steps_own_timeout_holds_too(api):
    brief = api.serve(unsteady(1), preset=api.preset(request_timeout=7))
    name, left = made(api, chain(brief)), []
    with before_queued_runs(lambda _, ticket: left.append(ticket.deadline - time.monotonic())):
        assert factor(api, name) == 1
    assert left[0] <= 7


def test_a_step_is_merged_with_its_models_other_requests(api):
    preset = api.preset(max_batch_size=2, max_batch_wait_ms=10_000)
    shared = api.serve(models.times(2, ["N", 1]), preset=preset)
    name = made(api, chain(api.serve(models.times(5, ["N", 1])), shared))
    with ThreadPoolExecutor() as threads:
        replies = threads.map(lambda each: ok(api.run(each, {"x": [[1]]})), (name, shared))
        assert list(replies) == [{"y": [[10]]}, {"y": [[2]]}]
    counts = ok(api.get(f"/v2/models/{shared}/stats"))["model_stats"][0]
    assert (counts["inference_count"], counts["execution_count"]) == (2, 1)


def test_only_the_tensors_that_are_still_needed_are_held(api, parts):
    size, held = 100_000, []
    name = made(api, chain(made(api, chain(parts[0], parts[1])), parts[0], parts[1]))
    with before_queued_runs(lambda *_: held.append(HOLDING.get().held)):
        ok(api.run(name, {"x": [1] * size}))
    assert [each - held[0] for each in held] == [0, 4 * size, 4 * size, 4 * size]
    eventually(lambda: current_worker().memory.held == 0)


def ports(names):
    return {name: Port(name, BY_NAME["int64"], ()) for name in names}


class Adding:
    def __init__(self, helpers, failing):
        self.free, self.failing, self.ran = threading.Semaphore(helpers), failing, []

    def run(self, stop, tensors):
        self.ran.append(stop.tensors[0])
        time.sleep(0)
        if stop.tensors[0] == self.failing:
            raise BadRequest(self.failing)
        return [sum(tensors.values()) + 1]

    def is_quick(self, step, tensors):
        return step.index % 3 == 2

    def start_beside(self, job):
        if is_free := self.free.acquire(blocking=False):
            threading.Thread(target=lambda: (job(), self.free.release()), daemon=True).start()
        return is_free

    def give_up(self):
        pass


@settings(max_examples=100)
@given(graphs(), st.integers(0, 3), st.data())
def test_any_graph_ends_with_its_answers_or_its_error_however_few_threads_help(
    graph, helpers, data
):
    steps, values = graph
    stated = clean_definition({"inputs": ["x"], "outputs": list(values), "steps": steps})
    signatures = [Signature(ports(each["inputs"]), ports("y")) for each in steps]
    plan = make_plan(stated, [StepModel(each, TritonView.of(each, None)) for each in signatures])
    names = data.draw(st.lists(st.sampled_from(list(values)), min_size=1, unique=True))
    adding = Adding(helpers, data.draw(st.sampled_from([None, None, names[0]])))
    flow = Flow(plan.schedule(tuple(names)), {"x": np.int64(1)}, adding)
    if adding.failing in (None, "x"):
        assert flow.run(time.monotonic() + 60) == [values[name] for name in names]
    else:
        with pytest.raises(BadRequest, match=adding.failing):
            flow.run(time.monotonic() + 60)
    assert len(adding.ran) == len(set(adding.ran))
