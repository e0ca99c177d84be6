"""Calls the registry's views for a command on the server's own host, where no worker need run."""

import io

from inference.api.handler import route
from inference.api.http.messages import ApiRequest, Reply
from inference.catalogue.callers import OPERATOR
from inference.catalogue.catalogue import Catalogue
from inference.catalogue.follower import CatalogueFollower


class OperatorRequest(ApiRequest):
    """Has only what the registry's views use. An inference would need a worker."""

    def __init__(self, method: str, path: str, query: str, body: bytes) -> None:
        self.META = {"PATH_INFO": path, "QUERY_STRING": query, "wsgi.input": io.BytesIO(body)}
        self.method, self.left, self.user = method, len(body), OPERATOR

    def latest_catalogue(self) -> Catalogue:
        return CatalogueFollower(0).current()


def call_view(method: str, path: str, query: str, body: bytes) -> Reply:
    """Errors are raised as they are, for the command to explain."""
    view_class, arguments = route(path)
    request = OperatorRequest(method, path, query, body)
    reply: Reply = getattr(view_class(request, arguments), method.lower())(request, **arguments)
    return reply
