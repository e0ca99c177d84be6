"""The routes under /v1/models. OpenAI's clients call two of them, and find their keys there too."""

from collections.abc import Sequence
from typing import Any

from inference.api.http.inference_view import InferenceView
from inference.api.http.messages import ApiRequest, Reply, json_reply
from inference.api.http.views import READ, ApiView
from inference.api.tasks import embeddings
from inference.api.tasks.model_views import split_name
from inference.catalogue.served_version import ServedVersion
from inference.codecs import predict
from inference.codecs.exchange import Exchange, Target
from inference.codecs.json.writer import dumps
from inference.errors import Unavailable
from inference.schema.signature import Port
from inference.tasks.image.encodings import read_images
from inference.tasks.image.task import IMAGE
from inference.tasks.task import Reworded, TaskExchange

# TensorFlow's names for the types that NumPy names otherwise.
DTYPES = {"float32": "FLOAT", "float64": "DOUBLE", "float16": "HALF", "boolean": "BOOL"}


class Predict(InferenceView[Exchange]):
    bodies = {"POST": predict.PREDICT}

    def decode(self, target: Target) -> Exchange:
        body = self._take_received()
        if predict.may_have_binary(body):
            sent = predict.read_plainly(body)
            if images := _decode_images(target, sent):
                return images
            body = dumps(predict.with_strings_decoded(sent))
        return predict.PredictExchange(target, body)


def _decode_images(target: Target, sent: dict[str, Any]) -> Exchange | None:
    """A TensorFlow model decodes images in its graph. Here the version's image settings do so."""
    form = predict.form_of(sent)
    if IMAGE.why_unsupported(target.task_settings):
        return None
    items = _without_name(sent[form])
    texts = [predict.binary_text(_without_name(item)) for item in _listed(items)]
    if None in texts:
        return None

    def write(inner: TaskExchange, outputs: Sequence[Any]) -> bytes:
        return predict.write_reply(form, target.signature.output_names, outputs)

    exchange = Reworded(IMAGE.decode_files(target, read_images(texts, form), {}), write)
    exchange.ignored = predict.unused_keys(sent)
    return exchange


def _without_name(value: Any) -> Any:
    is_named = type(value) is dict and len(value) == 1 and predict.BINARY_KEY not in value
    return next(iter(value.values())) if is_named else value


def _listed(value: Any) -> list[Any]:
    return value if type(value) is list else [value]


class Models(embeddings.OpenAiView):
    def get(self, request: ApiRequest) -> Reply:
        names = sorted(filter(request.user.may_use, request.catalogue.versions))
        return json_reply({**embeddings.list_models(request), "models": names})


class Status(embeddings.OpenAiView):
    def get(self, request: ApiRequest, name: str) -> Reply:
        model, version = split_name(name)
        request.user.require(READ, model)
        served = request.catalogue.resolve(model, version, request.user)
        if reason := request.worker.plane.why_unavailable(served):
            raise Unavailable(reason)  # KServe's client takes only this status for "not ready".
        listed = request.catalogue.resolve_all(model, version, request.user)
        ours = {"name": name, "ready": True, **_statuses(request, listed)}
        return json_reply(embeddings.describe_model(name, served) | ours)


class VersionStatus(ApiView):
    def get(self, request: ApiRequest, model: str, version: str) -> Reply:
        served = request.catalogue.resolve(model, version, request.user)
        return json_reply(_statuses(request, [served]))


def _statuses(request: ApiRequest, versions: Sequence[ServedVersion]) -> dict[str, object]:
    def describe(served: ServedVersion) -> dict[str, object]:
        reason = request.worker.plane.why_unavailable(served)
        return {
            "version": served.label,
            "state": "END" if reason else "AVAILABLE",
            "status": {"error_code": "UNAVAILABLE" if reason else "OK", "error_message": reason},
        }

    return {"model_version_status": list(map(describe, versions))}


class Metadata(ApiView):
    def get(self, request: ApiRequest, model: str, version: str | None = None) -> Reply:
        served = request.catalogue.resolve(model, version, request.user)
        inputs = (port for port in served.signature.inputs.values() if not port.has_default)
        default = {
            "inputs": {port.name: _tensor_info(port) for port in inputs},
            "outputs": {
                name: _tensor_info(port) for name, port in served.signature.outputs.items()
            },
            "method_name": "tensorflow/serving/predict",
        }
        return json_reply(
            {
                "model_spec": {"name": model, "signature_name": "", "version": served.label},
                "metadata": {"signature_def": {"signature_def": {"serving_default": default}}},
            }
        )


def _tensor_info(port: Port) -> dict[str, object]:
    is_tensor, name = port.container == "tensor", port.element.name
    sizes = port.sizes if is_tensor else None
    return {
        "dtype": f"DT_{DTYPES.get(name, name.upper()) if is_tensor else 'VARIANT'}",
        "tensor_shape": {
            "dim": [{"size": str(size), "name": ""} for size in sizes or ()],
            "unknown_rank": sizes is None,
        },
        "name": port.name,
    }
