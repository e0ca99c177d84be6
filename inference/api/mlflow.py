"""The routes of MLflow's scoring server, with its form of an error."""

from inference.api.http.messages import PLAIN_TEXT, ApiRequest, Reply, error_reply
from inference.api.tasks import table_files, tei_views
from inference.api.tasks.model_views import ModelView
from inference.api.tasks.table_files import TakesTableFiles
from inference.codecs.exchange import Exchange, Target
from inference.codecs.mlflow import (
    INVOCATION,
    MlflowExchange,
    memory_to_write,
    numbered,
    write_predictions,
)
from inference.errors import BadRequest, MissingColumns, ServerError

# The release of MLflow whose scoring server these routes are compared with.
MLFLOW_VERSION = "3.19.0"
# MLflow's code for each status. Its clients work a status out again from the code.
ERROR_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    429: "REQUEST_LIMIT_EXCEEDED",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class MlflowView(ModelView):
    def reply_to_error(self, error: ServerError) -> Reply:
        code = ERROR_CODES.get(error.status, "BAD_REQUEST")
        return error_reply(error, {"error_code": code, "message": error.message})


class Invocations(MlflowView, TakesTableFiles):
    bodies = {"POST": INVOCATION}
    parameters = {"POST": table_files.OPTIONS}

    def decode(self, target: Target) -> Exchange:
        body = self._take_received()
        for_file = numbered(target, body) if self.table_format else target
        try:
            rows = self.decode_table_file(for_file, body, write_predictions, memory_to_write)
        except MissingColumns:
            if for_file is not target:
                target.require_table()  # The file has real names, and this says how to use them.
            raise
        if rows and for_file is not target and any(map(str.isdecimal, rows.ignored)):
            raise BadRequest("the file has more numbered columns than the model's matrix has")
        return rows or MlflowExchange(target, body)


class Ping(MlflowView, tei_views.Health):
    """Is the same check as `health`, which MLflow has under both names."""


class Version(MlflowView):
    def get(self, request: ApiRequest, model: str, version: str | None = None) -> Reply:
        request.catalogue.resolve(model, version, request.user)
        return Reply(MLFLOW_VERSION.encode(), PLAIN_TEXT)
