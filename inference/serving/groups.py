"""What a version remembers of the requests that have come to it in groups."""

from collections.abc import Hashable
from dataclasses import dataclass

from inference.codecs.exchange import Target, TensorExchange
from inference.codecs.patterns import Pattern, Unlike
from inference.schema.element_types import Array
from inference.serving.call import Group

MOST_FORMS = 64
LONGEST_PAUSE = 64  # in groups


@dataclass(frozen=True, slots=True)
class Lead:
    """A request that stands for those that fit its pattern, in all but their values."""

    exchange: TensorExchange
    kind: Hashable  # its cost key
    pattern: Pattern


class Series:
    """The groups that have one form. Only the worker's loop uses it.

    A group that does not fit is decoded twice, so ever more are passed over while none fits.
    """

    def __init__(self) -> None:
        self._lead: Lead | None = None
        self._pause = self._left_to_skip = 0

    def decode(self, group: Group, target: Target) -> tuple[Lead, dict[str, Array]]:
        """Raises Unlike, or the first request's own error."""
        if self._left_to_skip:
            self._left_to_skip -= 1
            raise Unlike
        lead, self._lead = self._lead, None
        pause = self._left_to_skip = self._pause
        self._pause = min(2 * pause + 1, LONGEST_PAUSE)
        if lead is None:
            group.first.receive()
            exchange = group.first.decode(target)
            if exchange.timeout:  # Each request then has a deadline of its own to meet.
                raise Unlike
            pattern = group.first.pattern(exchange, group.bodies[0], target)
            lead = Lead(exchange, exchange.cost_key(), pattern)
        stacked = lead.pattern.stack(group.bodies)
        self._lead, self._pause, self._left_to_skip = lead, 0, 0
        return lead, stacked


class SeriesByForm(dict[Hashable, Series]):
    def __missing__(self, form: Hashable) -> Series:
        if len(self) >= MOST_FORMS:
            del self[next(iter(self))]
        return self.setdefault(form, Series())
