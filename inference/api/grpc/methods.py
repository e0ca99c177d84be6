"""The one table of gRPC's methods: who may call each, how much it takes, and what answers it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db import connection
from google.protobuf.message import DecodeError
from google.protobuf.wrappers_pb2 import StringValue

from inference.api.grpc import health, service
from inference.api.grpc.inferences import Inference, StreamedInference
from inference.api.grpc.requests import Reply, Request
from inference.api.http.messages import PAYLOAD_LIMIT
from inference.api.http.views import INFER, MANAGE, READ
from inference.codecs.v2.grpc.parsing import malformed
from inference.lifecycle.startup import current_worker
from inference.schema.triton.messages import SERVICE, message
from inference.system import memory

LARGEST_PROBE = 1024  # in bytes. Anyone may send these.
LARGEST_QUESTION = 16384


@dataclass(frozen=True)
class Method:
    request: Callable[..., Request]
    scope: str | None  # None if it needs no key
    largest: int  # of a message
    is_inference: bool = False
    takes_many: bool = False  # messages
    is_watch: bool = False  # It replies again whenever the answer changes.


class Probe(Request):
    """A call that needs no key, and so is never given a thread."""

    def __init__(self, kind: Any, respond: Callable[[Any], Any], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._kind, self._respond, self._is_light = kind, respond, True

    def _attempt(self) -> Reply:
        request = _parse(self._kind, self._take_message(LARGEST_PROBE))
        return self._logged(Reply(self._respond(request).SerializeToString()))

    _perform = _attempt


class Keyed(Request):
    """A call that describes or changes what is served."""

    def __init__(
        self, name: str, respond: Callable[[service.Asked], service.Fields], *arguments: Any
    ) -> None:
        super().__init__(*arguments)
        self._name, self._respond = name, respond

    def _attempt(self) -> None:
        return None

    def _perform(self) -> Reply:
        method, catalogue = METHODS[self._metadata.path], current_worker().follower.current()
        caller, body = self._metadata.identify(catalogue), self._take_message(method.largest)
        memory.hold(3 * len(body))  # The parser copies a file, and reading it does so again.
        request = _parse(message(f"{self._name}Request"), body)
        del body
        model = getattr(request, MODEL_FIELDS.get(self._name, ""), "")
        self._subject = model
        caller.require(method.scope or MANAGE, model or None)
        asked = service.Asked(request, caller, catalogue)
        try:
            reply = message(f"{self._name}Response")(**self._respond(asked))
        finally:
            connection.close()
        return self._logged(Reply(reply.SerializeToString(), ignored=asked.ignored))


def _parse(kind: Any, body: bytes | memoryview) -> Any:
    try:
        return kind.FromString(body)
    except DecodeError as error:
        raise malformed(kind, error) from None


def _probe(name: str, respond: Callable[[Any], service.Fields]) -> tuple[str, Method]:
    kind, reply = message(f"{name}Request"), message(f"{name}Response")
    request = partial(Probe, kind, lambda asked: reply(**respond(asked)))
    return name, Method(request, None, LARGEST_PROBE)


def _keyed(
    name: str, scope: str, respond: Callable[..., service.Fields], largest: int = LARGEST_QUESTION
) -> tuple[str, Method]:
    return name, Method(partial(Keyed, name, respond), scope, largest)


# The field of each request that names a model, which a key that is limited to some must allow.
MODEL_FIELDS = {
    **dict.fromkeys(("ModelReady", "ModelMetadata", "ModelConfig", "ModelStatistics"), "name"),
    **dict.fromkeys(("RepositoryModelLoad", "RepositoryModelUnload"), "model_name"),
}
_inference = partial(Method, scope=INFER, largest=PAYLOAD_LIMIT, is_inference=True)
_SERVICE = (
    _probe("ServerLive", service.server_live),
    _probe("ServerReady", service.server_ready),
    ("ModelInfer", _inference(Inference)),
    ("ModelStreamInfer", _inference(StreamedInference, takes_many=True)),
    _keyed("ServerMetadata", READ, service.server_metadata),
    _keyed("ModelReady", READ, service.model_ready),
    _keyed("ModelMetadata", READ, service.model_metadata),
    _keyed("ModelConfig", READ, service.model_config),
    _keyed("ModelStatistics", READ, service.model_statistics),
    _keyed("RepositoryIndex", READ, service.repository_index),
    _keyed("RepositoryModelLoad", MANAGE, service.load_model, PAYLOAD_LIMIT),
    _keyed("RepositoryModelUnload", MANAGE, service.unload_model),
    *(
        _keyed(f"{kind}SharedMemory{verb}", READ, respond)
        for kind in ("System", "Cuda")
        for verb, respond in (
            ("Status", service.no_regions),
            ("Unregister", service.no_regions),
            ("Register", service.refusing("shared memory")),
        )
    ),
    _keyed("TraceSetting", READ, service.refusing("trace settings")),
    _keyed("LogSettings", READ, service.refusing("log settings")),
)
METHODS = {
    **{f"/{SERVICE.full_name}/{name}": method for name, method in _SERVICE},
    f"/{health.NAME}/Check": Method(partial(Probe, StringValue, health.check), None, LARGEST_PROBE),
    f"/{health.NAME}/Watch": Method(
        partial(Probe, StringValue, health.watch), None, LARGEST_PROBE, is_watch=True
    ),
}
UNKNOWN = Method(Inference, MANAGE, 0)  # It is refused at its head.
