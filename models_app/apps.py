from django.apps import AppConfig


class RegistryConfig(AppConfig):
    name = "models_app"
    verbose_name = "Registry"
