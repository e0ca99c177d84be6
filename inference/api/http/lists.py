"""Filters, pages and writes the lists that have an item for each version, model, key or change."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any
from urllib.parse import parse_qs, quote, urlencode

import orjson

from inference.api.http.messages import ApiRequest, Reply, json_reply
from inference.codecs.json.writer import dumps
from inference.errors import BadRequest
from inference.schema.option_kinds import Choice, Group, ListOf, Option, Text, Whole
from inference.system.pacing import paced

LONGEST_PAGE = 1000
AN_ID = Whole(highest=2**63 - 1)


def long_list(items: Iterable[object]) -> orjson.Fragment:
    """Returns a JSON array that a reply can hold. Make the items lazily, as with a generator.

    They are written one by one, so that neither the GIL nor the collector holds up inferences.
    """
    return orjson.Fragment(b"[%b]" % b",".join(map(dumps, paced(items))))


def listing(**filters: Option) -> dict[str, Group]:
    """Returns the `parameters` of a view that lists."""
    paging = {
        "limit": Whole("If there are more, the header `Link` leads to them.", 1, LONGEST_PAGE),
        "after": Text("Where the page starts. Take it from the header `Link`."),
    }
    return dict.fromkeys(("GET", "HEAD"), Group(fields=filters | paging))


def yes_or_no(meaning: str) -> Option:
    return Choice(meaning, ("true", "false"))


class Listing:
    """What a call asks of a list. A page starts after a record, so changes do not shift it."""

    def __init__(self, request: ApiRequest, parameters: Mapping[str, Group]) -> None:
        described = parameters["GET"]
        self._path = request.META["PATH_INFO"]
        # The view reports the other parameters as ignored.
        sent = parse_qs(request.META.get("QUERY_STRING", ""), keep_blank_values=True)
        self._sent = {name: sent[name] for name in described.fields if name in sent}
        self.given: dict[str, Any] = {}
        for name, values in self._sent.items():
            option = described.fields[name]
            if not isinstance(option, ListOf) and len(set(values)) > 1:
                raise BadRequest(f"the query: {name!r} is given more than once")
            self.given[name] = option.clean(
                values if isinstance(option, ListOf) else values[0], name
            )

    def after_id(self) -> int | None:
        return AN_ID.clean(self.given["after"], "after") if "after" in self.given else None

    def reply[Record](
        self,
        records: Iterable[Record],
        place_of: Callable[[Record], object],
        describe: Callable[[Record], object],
        usual_limit: int | None = None,
    ) -> Reply:
        """`records` start after the place that was asked for."""
        rest = iter(records)
        last: list[Record] = []

        def described() -> Iterator[object]:
            for record in islice(rest, self.given.get("limit", usual_limit)):
                last[:] = [record]
                yield describe(record)

        reply = json_reply(long_list(described()))
        if last and next(rest, None) is not None:
            query = urlencode(self._sent | {"after": [place_of(last[0])]}, doseq=True)
            reply.headers.append(("Link", f'<{quote(self._path)}?{query}>; rel="next"'))
        return reply
