from django.apps.registry import Apps
from django.db import migrations


def retire_deleted_names(apps: Apps, schema_editor: object = None) -> None:
    """Format 1 remembers what was deleted only in its record of changes."""
    table = {
        name: apps.get_model("models_app", name).objects
        for name in ("Alias", "Change", "Model", "RetiredName", "Version")
    }
    deletions = table["Change"].filter(
        action__in=["delete version", "delete alias", "delete model"]
    )
    deleted: dict[str, dict[str, str]] = {}
    for change in deletions.order_by("id").iterator():
        model, _, name = change.target.partition("/")
        if change.action == "delete model":
            deleted.pop(model, None)
        else:
            deleted.setdefault(model, {})[name] = change.before.get("digest", "")
    for model in table["Model"].filter(name__in=deleted):
        in_use = {
            *table["Version"].filter(model=model).values_list("label", flat=True),
            *table["Alias"].filter(model=model).values_list("name", flat=True),
        }
        for name, digest in deleted[model.name].items():
            if name not in in_use:
                table["RetiredName"].create(model=model, name=name, digest=digest)


class Migration(migrations.Migration):
    dependencies = [("models_app", "0002_format_2")]

    operations = [migrations.RunPython(retire_deleted_names, migrations.RunPython.noop)]
