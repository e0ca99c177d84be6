"""Triton's routes for what ortsite lacks. Each says so, in the form that its clients show."""

from inference.api.http.messages import ApiRequest, Reply, json_reply
from inference.api.http.views import READ, ApiView
from inference.codecs.v2.rules import unsupported


class Unsupported(ApiView):
    schema = None  # The OpenAPI file describes only what works.
    scopes = {**ApiView.scopes, "POST": READ}

    def get(self, request: ApiRequest, feature: str, action: str = "", **others: str) -> Reply:
        # Clients tidy up before they register, and would stop there with a less useful error.
        if action == "status":
            return json_reply([])
        if action == "unregister":
            return json_reply({})
        raise unsupported(feature)

    post = get
