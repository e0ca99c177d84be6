"""An inference request's tensors and parameters, and its reply."""

from collections.abc import Mapping, Sequence
from typing import Any

from inference.codecs.exchange import Target
from inference.codecs.v2 import rules
from inference.codecs.v2.binary import read_input, write_tensor
from inference.codecs.v2.exchange import V2Tensors, Wanted
from inference.codecs.v2.grpc.contents import read_parsed, read_unparsed
from inference.codecs.v2.grpc.parsing import ParsedRequest, read_parameters
from inference.codecs.v2.grpc.wire import field_head
from inference.errors import BadRequest
from inference.schema.element_types import BY_DTYPE
from inference.schema.signature import Value
from inference.schema.triton.messages import message
from inference.wording import quote

InferResponse, StreamResponse = message("ModelInferResponse"), message("ModelStreamInferResponse")
RAW = InferResponse.DESCRIPTOR.fields_by_name["raw_output_contents"].number
WITHIN_STREAM = StreamResponse.DESCRIPTOR.fields_by_name["infer_response"].number
# Each request has one reply, which is so marked on a stream and needs no empty one after it.
FINAL = {"triton_final_response": {"bool_param": True}}
REQUEST_PARAMETERS = {"timeout", "priority", "triton_enable_empty_final_response"}


class GrpcExchange(V2Tensors):
    """Its reply has raw contents whatever the request had, as Triton's does."""

    ignored: list[str]

    def __init__(self, target: Target, parsed: ParsedRequest, is_streamed: bool = False) -> None:
        super().__init__(target)
        request = parsed.request
        self._names = {"model_name": target.model, "model_version": target.version}
        self._id, self._is_streamed, self.ignored = request.id, is_streamed, []
        self.tensors = self._read_inputs(parsed, target.model)
        self.choose_outputs(self._read_outputs(request.outputs), binary=True)
        if request.parameters:
            self._read_parameters(read_parameters(request.parameters))

    def _read_inputs(self, parsed: ParsedRequest, model: str) -> dict[str, Value]:
        request, raw, contents, budget = parsed
        signature, entries = self.signature, request.inputs
        tensors: dict[str, Value] = {}
        if raw:
            for at, entry in enumerate(entries):
                if any(contents[at]) if budget else entry.contents.ListFields():
                    raise BadRequest(  # Triton's clients look for these words.
                        "contents field must not be specified when using raw_input_contents for "
                        f"{quote(entry.name)} for model {quote(model)}"
                    )
            if len(raw) != len(entries):
                raise BadRequest(
                    f"raw_input_contents needs one entry for each of the {len(entries)} inputs, "
                    f"got {len(raw)}"
                )
        for at, entry in enumerate(entries):
            port = rules.find_input(entry.name, entry.datatype, signature, tensors)
            where, element, shape = port.label, port.element, entry.shape[:]
            rules.check_input_shape(shape, port, f"{where}, shape")
            if entry.parameters:
                self._ignore(entry.parameters, where, f"inputs.{port.name}.parameters.")
            if raw:
                array = read_input(memoryview(raw[at]), element, shape, where)
            elif budget:
                array = read_unparsed(contents[at], budget, element, shape, where)
            else:
                array = read_parsed(entry.contents, element, shape, where)
            tensors[port.name] = array.reshape(()) if port.sizes == () else array
        rules.check_inputs(tensors, signature)
        return tensors

    def _read_outputs(self, entries: Sequence[Any]) -> dict[str, Wanted]:
        wanted: dict[str, Wanted] = {}
        for entry in entries:
            name, classes = (
                rules.find_port(entry.name, self.signature.outputs, "output", wanted).name,
                0,
            )
            if entry.parameters:
                where, parameters = f"output {quote(name)}", read_parameters(entry.parameters)
                classes = rules.count(
                    parameters.pop("classification", 0), f"{where}, classification"
                )
                self._ignore(parameters, where, f"outputs.{name}.parameters.")
            wanted[name] = Wanted(True, classes)
        return wanted

    def _read_parameters(self, parameters: Mapping[str, Any]) -> None:
        timeout = rules.count(parameters.get("timeout", 0), "parameters.timeout")
        priority = rules.count(parameters.get("priority", 0), "parameters.priority")
        self.ignored += self.schedule(timeout, priority)
        unused = sorted(parameters.keys() - REQUEST_PARAMETERS)
        rules.check_unused(parameters, unused, self.tensors, self.signature)
        self._ignore(unused, "parameters", "parameters.")

    def _ignore(self, names: Any, where: str, prefix: str) -> None:
        rules.check_no_shared_memory(names, where)
        self.ignored += sorted(prefix + name for name in names)

    def encode(self, outputs: Sequence[Any]) -> bytes:
        reply = InferResponse(id=self._id, **self._names)
        parts: list[bytes | memoryview] = []
        for name, array, _ in self.results(outputs):
            reply.outputs.add(name=name, datatype=BY_DTYPE[array.dtype].v2_name, shape=array.shape)
            raw = write_tensor(array)
            parts += field_head(RAW, len(raw)), raw
        if not self._is_streamed:
            return b"".join([reply.SerializeToString(), *parts])
        parts[:0] = reply.SerializeToString(), _FINAL_BYTES
        return b"".join([field_head(WITHIN_STREAM, sum(map(len, parts))), *parts])


_FINAL_BYTES = InferResponse(parameters=FINAL).SerializeToString()


def stream_error(text: str, request_id: str) -> bytes:
    """The id tells the client which request has failed."""
    failed = {"id": request_id, "parameters": FINAL}
    return StreamResponse(error_message=text, infer_response=failed).SerializeToString()  # type: ignore[no-any-return]
