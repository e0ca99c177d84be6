"""Requests that are kept to be run later: a model's examples, and an optimisation's inputs."""

import base64
import json
from contextlib import suppress
from typing import Any, NamedTuple, Self

from inference.codecs.exchange import Target
from inference.codecs.json.plain import parse_json
from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest
from inference.tasks.table import TASKS, main_task
from inference.tasks.task import Task, TaskExchange


class StoredRequest(NamedTuple):
    task: str  # "" for tensors or rows
    body: str  # as the sessions API has it, or else `{"inputs", "parameters"}`

    @classmethod
    def for_task(cls, task: Task, inputs: Any, parameters: Any) -> Self:
        """`inputs` is JSON, or the bytes of a file."""
        if isinstance(inputs, bytes):
            inputs = base64.b64encode(inputs).decode()
        return cls(task.name, json.dumps({"inputs": inputs, "parameters": parameters}))

    @classmethod
    def recognise(cls, target: Target, inputs: Any, parameters: Any = None) -> Self:
        """Takes JSON as tensors or rows if it can be, and otherwise as the version's task."""
        task, as_tensors = main_task(target.task_settings), cls("", json.dumps(inputs))
        if parameters is None and isinstance(inputs, dict | list):
            if not task or _names_an_input(target, inputs):
                return as_tensors
            with suppress(BadRequest):
                as_tensors.decode(target)
                return as_tensors
        if not task:
            raise BadRequest(
                f"{target.model}/{target.version} takes only tensors, so give an object or an "
                "array of rows, with no `parameters`"
            )
        return cls.for_task(task, inputs, {} if parameters is None else parameters)

    def decode(self, target: Target) -> SessionsExchange | TaskExchange:
        body = self.body.encode(errors="surrogatepass")
        if not self.task:
            return SessionsExchange(target.signature, body, target.table)
        call = parse_json(body)
        return TASKS[self.task].decode_call(target, call["inputs"], call["parameters"])


def _names_an_input(target: Target, inputs: dict[str, Any] | list[Any]) -> bool:
    first = inputs[0] if isinstance(inputs, list) and inputs else inputs
    return isinstance(first, dict) and not first.keys().isdisjoint(target.signature.inputs)
