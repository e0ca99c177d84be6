"""Decodes JSON text as the input of a made-up model."""

from inference.codecs.sessions import SessionsExchange
from inference.schema.element_types import BY_NAME
from inference.schema.signature import Port, Signature


def signature(element="float32", shape=None, **others):
    ports = {"x": (element, shape), **others}
    return Signature(
        {name: Port(name, BY_NAME[kind], axes) for name, (kind, axes) in ports.items()}, {}
    )


def decode(text, element="float32", shape=None):
    return SessionsExchange(signature(element, shape), f'{{"x": {text}}}'.encode()).tensors["x"]
