"""The values that pass between a front end and the data plane.

Nothing changes them. They are not frozen, as that would add a microsecond to every request.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from inference.catalogue.callers import Caller
from inference.catalogue.catalogue import Catalogue, Route
from inference.catalogue.served_version import ServedVersion
from inference.codecs.exchange import Exchange, Target
from inference.codecs.patterns import Pattern
from inference.errors import ServerError
from inference.monitoring.tracing.spans import Trace

# Who is calling, the model, its version or None for the default, and the size of the body. The
# size is None unless it is known before the body is read, and says what the request will cost.
type Address = tuple[Caller, str, str | None, int | None]
# A request's exchange, that exchange's cost key, the body's size, and the nanoseconds it has taken.
type Decoded = tuple[Any, Hashable, int, int]


class InferenceRequest[AnExchange: Exchange](Protocol):
    """A request in some protocol. The data plane calls these in order, and each may raise."""

    def address(self, catalogue: Catalogue) -> Address:
        """Says whose request it is, and what for. On the worker's loop, it must not wait."""

    def receive(self) -> int:
        """Reads the body, and returns its size."""

    def decode(self, target: Target) -> AnExchange: ...

    def is_gone(self) -> bool:
        """Says whether the caller has left. Any thread may ask while the request is queued."""


class GroupRequest[AnExchange: Exchange](InferenceRequest[AnExchange], Protocol):
    def pattern(self, exchange: AnExchange, body: bytes, target: Target) -> Pattern:
        """Takes what `decode` has made of this body. It raises Unlike if it can lead no group."""


@dataclass(slots=True)
class Group:
    """Requests that have arrived together, from one caller for one name, with the same options."""

    first: GroupRequest[Any]
    bodies: Sequence[bytes]  # the first's too
    form: Hashable  # It is equal for groups whose requests differ only in their bodies.
    traces: Sequence[Trace] = ()  # of those that are sampled


@dataclass(slots=True)
class Call:
    """A request that has been authorised and routed."""

    id: str
    caller: Caller
    route: Route
    version: ServedVersion  # the route's choice
    size: int | None  # as in its Address
    is_inline: bool  # It takes microseconds and waits for nothing, so the loop may answer it.
    trace: Trace | None = None  # if it is sampled
    decoded: Decoded | None = None  # if it began inline, and turned out to need the queue


@dataclass(slots=True)
class Answer[AnExchange: Exchange]:
    version: ServedVersion
    exchange: AnExchange
    outputs: list[Any]
    body: bytes


@dataclass(slots=True)
class Failure:
    """The end of a request that gets an error. It has been counted already."""

    version: ServedVersion | None  # None if it was refused before one was chosen
    error: ServerError
