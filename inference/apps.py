from importlib import import_module

from django.apps import AppConfig, apps
from django.contrib.admin import apps as admin_apps
from django.db.models.signals import post_migrate

PAGES = (
    "aliases",
    "changes",
    "examples",
    "keys",
    "models",
    "people.model_admins",
    "presets",
    "sessions",
    "versions.model_admin",
)


class InferenceConfig(AppConfig):
    name = "inference"

    def ready(self) -> None:
        import_module("inference.tuning.runner").install()
        import_module("inference.operations.repository.following").install()


class AdminConfig(admin_apps.AdminConfig):
    default_site = "inference.admin.site.Site"

    def ready(self) -> None:
        super().ready()
        apps.get_app_config("auth").verbose_name = "People"
        for page in PAGES:
            import_module(f"inference.admin.{page}")
        create_groups = import_module("inference.admin.people.roles").create_groups
        post_migrate.connect(create_groups, sender=apps.get_app_config("models_app"))
