"""The API's routes. `handler` resolves these itself, so they are not part of the site's URLs."""

from django.urls import path

from inference.api import mlflow
from inference.api.management import (
    aliases,
    changes,
    examples,
    keys,
    metrics,
    optimisations,
    presets,
    registry,
    versions,
)
from inference.api.sessions import views as sessions
from inference.api.tasks import embeddings, hugging_face, rerank, table_files, tei_views
from inference.api.v1 import views as v1
from inference.api.v2 import repository
from inference.api.v2 import views as v2
from inference.api.v2.unsupported import Unsupported

V2_MODEL_VIEWS = {
    "": v2.ModelMetadata,
    "/ready": v2.ModelReady,
    "/config": v2.ModelConfig,
    "/stats": v2.ModelStatistics,
    "/infer": v2.Infer,
}
UNSUPPORTED = {
    **{
        f"{kind}sharedmemory{region}/<action>": "shared memory"
        for kind in ("system", "cuda")
        for region in ("", "/region/<region>")
    },
    "trace/setting": "trace settings",
    "models/<model>/trace/setting": "trace settings",
    "logging": "log settings",
}
# Under /models/NAME, or /models/NAME:VERSION.
MODEL_VIEWS = {
    "": hugging_face.RunTask,
    "/embed": tei_views.Embed,
    "/embed_all": tei_views.EmbedAll,
    "/embed_sparse": tei_views.EmbedSparse,
    "/similarity": tei_views.Similarity,
    "/rerank": tei_views.Rerank,
    "/predict": tei_views.Predict,
    "/tokenize": tei_views.Tokenize,
    "/decode": tei_views.Decode,
    "/embeddings": tei_views.OpenAiEmbed,
    "/v1/embeddings": tei_views.OpenAiEmbed,
    "/info": tei_views.Info,
    "/health": tei_views.Health,
    "/invocations": mlflow.Invocations,
    "/columns": table_files.Columns,
    "/ping": mlflow.Ping,
    "/version": mlflow.Version,
}

urlpatterns = [
    path("health", sessions.Health.as_view()),
    path("api/version", sessions.RuntimeVersion.as_view()),
    path("api/sessions", sessions.Sessions.as_view()),
    path("api/sessions/<model>/<version>", sessions.OneSession.as_view()),
    path("api/models", registry.Models.as_view()),
    path("api/models/<model>", registry.OneModel.as_view()),
    path("api/models/<model>/versions", versions.Versions.as_view()),
    path("api/models/<model>/versions/<path:version>/files", versions.VersionFiles.as_view()),
    path("api/models/<model>/versions/<path:version>", versions.OneVersion.as_view()),
    path("api/models/<model>/aliases", aliases.Aliases.as_view()),
    path("api/models/<model>/aliases/<alias>", aliases.OneAlias.as_view()),
    path("api/models/<model>/aliases/<alias>/check", aliases.DryRun.as_view()),
    path("api/models/<model>/aliases/<alias>/rollback", aliases.Rollback.as_view()),
    path("api/models/<model>/examples", examples.Examples.as_view()),
    path("api/models/<model>/examples/<example>", examples.OneExample.as_view()),
    path("api/models/<model>/compare", examples.Compare.as_view()),
    path("api/models/<model>/optimisations", optimisations.Optimisations.as_view()),
    path("api/models/<model>/optimisations/<number>", optimisations.OneOptimisation.as_view()),
    path("api/models/<model>/optimisations/<number>/cancel", optimisations.Cancel.as_view()),
    path("api/models/<model>/optimisations/<number>/save", optimisations.Save.as_view()),
    path("api/versions", versions.AllVersions.as_view()),
    path("api/changes", changes.Changes.as_view()),
    path("metrics", metrics.Prometheus.as_view()),
    path("api/presets", presets.Presets.as_view()),
    path("api/presets/<preset>", presets.OnePreset.as_view()),
    path("api/keys", keys.Keys.as_view()),
    path("api/keys/<prefix>", keys.OneKey.as_view()),
    *(path(f"models/<model>{action}", view.as_view()) for action, view in MODEL_VIEWS.items()),
    path("v1/embeddings", embeddings.Embed.as_view()),
    path("v1/rerank", rerank.Rerank.as_view()),
    path("v2/rerank", rerank.RerankV2.as_view()),
    path("v1/models", v1.Models.as_view()),
    *(
        path(f"v1/models/<model>{version}{action}", view.as_view())
        for version in ("/versions/<version>", "/labels/<version>", "")
        for action, view in ((":predict", v1.Predict), ("/metadata", v1.Metadata))
    ),
    path("v1/models/<model>/versions/<version>", v1.VersionStatus.as_view()),
    path("v1/models/<model>/labels/<version>", v1.VersionStatus.as_view()),
    path("v1/models/<name>", v1.Status.as_view()),
    path("v2", v2.ServerMetadata.as_view()),
    path("v2/health/live", v2.Live.as_view()),
    path("v2/health/ready", v2.Ready.as_view()),
    path("v2/models/stats", v2.AllStatistics.as_view()),
    *(
        path(f"v2/models/<model>{version}{action}", view.as_view())
        for version in ("", "/versions/<version>")
        for action, view in V2_MODEL_VIEWS.items()
    ),
    path("v2/repository/index", repository.Index.as_view()),
    path("v2/repository/models/<model>/load", repository.Load.as_view()),
    path("v2/repository/models/<model>/unload", repository.Unload.as_view()),
    *(
        path(f"v2/{route}", Unsupported.as_view(), {"feature": feature})
        for route, feature in UNSUPPORTED.items()
    ),
]
