"""The service's calls other than inferences. Each returns the fields of its reply."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from inference.api.grpc.status import Unstorable
from inference.api.v2 import descriptions, repository_calls
from inference.catalogue.callers import Caller
from inference.catalogue.catalogue import Catalogue
from inference.catalogue.served_version import ServedVersion
from inference.codecs.v2.grpc.parsing import read_parameters
from inference.codecs.v2.rules import unsupported
from inference.errors import BadRequest, NotFound
from inference.lifecycle.startup import current_worker
from inference.schema.option_kinds import refusal
from inference.system.pacing import paced
from inference.wording import quote

type Fields = dict[str, Any]

FILE_PREFIX = "file:"
LONGEST_NAME = 255  # that Linux allows


@dataclass
class Asked:
    """A request from a caller who has the method's scope, and may use the model that it names."""

    request: Any
    caller: Caller
    catalogue: Catalogue
    ignored: list[str] = field(default_factory=list)  # its parts that have had no effect

    def served(self) -> ServedVersion:
        return self.catalogue.resolve(self.request.name, self.request.version or None, self.caller)

    def listed(self) -> list[ServedVersion]:
        request = self.request
        return self.catalogue.resolve_all(request.name, request.version or None, self.caller)


def server_live(request: object) -> Fields:
    return {"live": True}


def server_ready(request: object) -> Fields:
    return {"ready": not current_worker().health.why_not_ready()}


def server_metadata(asked: Asked) -> Fields:
    return descriptions.describe_server()


def model_ready(asked: Asked) -> Fields:
    try:
        return {"ready": not current_worker().plane.why_unavailable(asked.served())}
    except NotFound:  # Clients ask this of a model that they have unloaded, and expect no error.
        return {"ready": False}


def model_metadata(asked: Asked) -> Fields:
    return descriptions.describe_metadata(asked.served(), asked.listed())


def model_config(asked: Asked) -> Fields:
    return {"config": descriptions.model_config(asked.served())}


def model_statistics(asked: Asked) -> Fields:
    is_named = asked.request.name or asked.request.version
    sessions = asked.listed() if is_named else asked.catalogue.visible_to(asked.caller)
    return {"model_stats": paced(descriptions.statistics(sessions))}


def repository_index(asked: Asked) -> Fields:
    _check_repository(asked.request)
    plane, only_ready = current_worker().plane, asked.request.ready
    return {
        "models": paced(repository_calls.index(asked.caller, asked.catalogue, plane, only_ready))
    }


def load_model(asked: Asked) -> Fields:
    _check_repository(asked.request)
    config, files = None, {}
    for name, value in read_parameters(asked.request.parameters).items():
        if name == "config":
            config = _of_kind(name, value, str, "a string_param")
        elif name.startswith(FILE_PREFIX):
            files[name.removeprefix(FILE_PREFIX)] = _of_kind(name, value, bytes, "a bytes_param")
        else:
            asked.ignored.append(f"parameters.{name}")
    model = asked.request.model_name
    for path in files:
        if any(len(part.encode()) > LONGEST_NAME for part in path.split("/")):
            raise Unstorable(
                f"failed to load {quote(model)}, failed to poll from model repository: a name in "
                f"the path {quote(path)} is over {LONGEST_NAME} bytes"
            )
    unused = repository_calls.load(asked.caller, model, config, files)
    asked.ignored += (f"parameters.{name}" for name in unused)
    return {}


def unload_model(asked: Asked) -> Fields:
    _check_repository(asked.request)
    parameters, name = read_parameters(asked.request.parameters), "unload_dependents"
    with_dependents = _of_kind(name, parameters.pop(name, False), bool, "a bool_param")
    repository_calls.unload(asked.caller, asked.request.model_name, with_dependents)
    asked.ignored += (f"parameters.{name}" for name in parameters)
    return {}


def no_regions(asked: Asked) -> Fields:
    """Triton's clients list and unregister shared memory as they start, even if they use none."""
    return {}


def refusing(feature: str) -> Callable[[Asked], NoReturn]:
    def refuse(asked: Asked) -> NoReturn:
        raise unsupported(feature)

    return refuse


def _check_repository(request: Any) -> None:
    if name := request.repository_name:
        raise BadRequest(f"there is one repository, so leave out repository_name ({quote(name)})")


def _of_kind[Value](name: str, value: object, kind: type[Value], expected: str) -> Value:
    if not isinstance(value, kind):
        shown = "bytes" if isinstance(value, bytes) else value
        raise refusal(f"parameters, {quote(name)}", expected, shown)
    return value
