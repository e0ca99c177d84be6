"""The pages that show the API's schema. They say nothing of what is served, and so need no key."""

from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerView


class SchemaView(SpectacularAPIView):
    """YAML, or JSON with `?format=json`."""

    authentication_classes = []


class SwaggerView(SpectacularSwaggerView):
    authentication_classes = []
