"""/metrics"""

from inference.api.http.messages import ApiRequest, Reply
from inference.api.http.views import ApiView
from inference.monitoring.metrics import exposition


class Prometheus(ApiView):
    def get(self, request: ApiRequest) -> Reply:
        request.user.require_all_models("/metrics")
        text = exposition(request.catalogue.sessions)
        return Reply(text, "text/plain; version=0.0.4; charset=utf-8")
