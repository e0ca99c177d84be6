"""Models."""

from operator import attrgetter

from django.db.models import Prefetch, QuerySet

from inference.api.http.conditions import ConditionalView
from inference.api.http.lists import Listing, listing
from inference.api.http.messages import ApiRequest, Reply, json_reply, no_content
from inference.api.http.views import ApiView, forcing
from inference.api.management.serializers import ModelSerializer
from inference.operations import versions
from inference.operations.lookups import get_model
from inference.schema.option_kinds import Text
from inference.system.pacing import paced
from models_app.models import Model, Version


class Models(ApiView):
    parameters = listing(search=Text("Words that its name or description must all have."))

    def get(self, request: ApiRequest) -> Reply:
        asked, labels = Listing(request, self.parameters), Version.objects.only("label", "model")
        models: QuerySet[Model] = Model.objects.prefetch_related(
            Prefetch("versions", labels), Prefetch("aliases__version", labels)
        )
        if request.user.models:
            models = models.filter(name__in=request.user.models)
        if "after" in asked.given:
            models = models.filter(name__gt=asked.given["after"])
        words = asked.given.get("search", "").casefold().split()
        found = (
            model
            for model in paced(models.iterator(50))
            if all(word in f"{model.name} {model.description}".casefold() for word in words)
        )
        return asked.reply(found, attrgetter("name"), ModelSerializer().to_representation)


class OneModel(ConditionalView):
    parameters = forcing("Delete it with its aliases, versions and examples.")
    bodies = {"PATCH": versions.MODEL_CHANGE}

    def find(self) -> Model:
        return get_model(self.kwargs["model"])

    def get(self, request: ApiRequest, model: str) -> Reply:
        return json_reply(ModelSerializer(get_model(model)).data)

    def patch(self, request: ApiRequest, model: str) -> Reply:
        changed = versions.change_model(request.user, model, self.body())
        return json_reply(ModelSerializer(changed).data)

    def delete(self, request: ApiRequest, model: str) -> Reply:
        versions.delete_model(request.user, model, self.is_forced())
        return no_content()
