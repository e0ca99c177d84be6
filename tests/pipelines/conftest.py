import pytest

from inference.operations.changes import changing
from models_app.models import Alias, Session, Version


@pytest.fixture(autouse=True)
def without_leftovers(request):
    """Every later change on the shared site would have to check the pipelines that were left."""
    yield
    if "site" in request.fixturenames:
        pipelines = Version.objects.filter(pipeline__isnull=False)
        with changing():
            Alias.objects.filter(model__versions__in=pipelines).delete()
            Session.objects.filter(version__in=pipelines).delete()
            pipelines.delete()
