import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.apps.registry import Apps
from django.db import migrations, models

import models_app.models

SHIPPED_PRESETS = {
    "auto": ("A GPU if one works, else the CPU.", {"device": "auto"}),
    "cpu": ("Always the CPU.", {"device": "cpu"}),
    "cuda": ("Always a GPU. Fails to load without one.", {"device": "cuda"}),
    "batched": (
        "Like auto, and merges waiting requests where that cannot change their answers.",
        {"device": "auto", "max_batch_size": 32},
    ),
}


def add_first_rows(apps: Apps, schema_editor: object) -> None:
    apps.get_model("models_app", "Revision").objects.create()
    for name, (description, options) in SHIPPED_PRESETS.items():
        presets = apps.get_model("models_app", "Preset").objects
        presets.create(name=name, description=description, options=options)


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=128)),
                ("prefix", models.CharField(editable=False, max_length=16)),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                (
                    "scope",
                    models.CharField(
                        choices=[
                            ("read", "read: list and describe"),
                            ("infer", "infer: also run models"),
                            ("upload", "upload: also add versions"),
                            ("manage", "manage: everything"),
                        ],
                        default="infer",
                        max_length=16,
                    ),
                ),
                ("allowed_models", models.JSONField(blank=True, default=list)),
                ("expires_at", models.DateTimeField(blank=True, null=True)),
                ("last_used_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("revoked_at", models.DateTimeField(blank=True, editable=False, null=True)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
            ],
            options={
                "verbose_name": "API key",
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Change",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("actor", models.TextField()),
                ("action", models.CharField(max_length=64)),
                ("target", models.TextField()),
                ("before", models.JSONField(blank=True, null=True)),
                ("after", models.JSONField(blank=True, null=True)),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Host",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("name", models.TextField()),
                ("report", models.TextField()),
                ("seen_at", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Model",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        max_length=128,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[A-Za-z0-9_-][A-Za-z0-9_.-]*\\Z",
                                "Use letters, digits, '_', '-' and '.', not starting with a dot.",
                            )
                        ],
                    ),
                ),
                ("description", models.TextField(blank=True)),
                (
                    "min_pass_percent",
                    models.FloatField(
                        default=95,
                        help_text="An alias moves only to a version that passes this share of the examples.",
                        verbose_name="examples that must pass, %",
                    ),
                ),
                (
                    "keep_versions",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Delete all but this many of the newest versions. Those that an alias names, or would roll back to, are always kept. Empty keeps all.",
                        null=True,
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Preset",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        max_length=128,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[A-Za-z0-9_-][A-Za-z0-9_.-]*\\Z",
                                "Use letters, digits, '_', '-' and '.', not starting with a dot.",
                            )
                        ],
                    ),
                ),
                ("description", models.TextField(blank=True)),
                ("options", models.JSONField(default=dict)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("token", models.BigIntegerField(default=models_app.models.random_id)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Version",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("label", models.CharField(max_length=128, verbose_name="version")),
                ("digest", models.CharField(db_index=True, max_length=64)),
                ("entry", models.TextField(verbose_name="model file")),
                ("files", models.JSONField(default=list)),
                ("size", models.BigIntegerField()),
                (
                    "origin",
                    models.CharField(
                        choices=[
                            ("upload", "Uploaded"),
                            ("command", "Command line"),
                            ("folder", "Model folder"),
                            ("path", "A path in a create call"),
                            ("posted", "Sent with a create or load call"),
                        ],
                        max_length=16,
                    ),
                ),
                ("signature", models.JSONField()),
                ("producer", models.TextField(blank=True)),
                ("opsets", models.JSONField(default=dict)),
                ("operators", models.JSONField(default=dict)),
                ("metadata", models.JSONField(default=dict)),
                ("triton_config", models.JSONField(default=dict)),
                ("stated", models.JSONField(default=dict)),
                ("adapters", models.JSONField(default=dict)),
                ("unloaded_session", models.JSONField(blank=True, null=True)),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                (
                    "model",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="versions",
                        to="models_app.model",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "permissions": [
                    ("run_version", "Can run versions, in the playground and in comparisons")
                ],
            },
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("minute", models.DateTimeField(db_index=True)),
                ("requests", models.BigIntegerField(default=0)),
                ("errors", models.BigIntegerField(default=0)),
                ("latencies", models.JSONField(default=list)),
                (
                    "version",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="models_app.version",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("option", models.JSONField(default=dict)),
                ("signature", models.JSONField()),
                ("provider_options", models.JSONField(default=dict)),
                ("unmerged_because", models.TextField(blank=True)),
                (
                    "counter_id",
                    models.BigIntegerField(default=models_app.models.random_id, editable=False),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                (
                    "preset",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="sessions",
                        to="models_app.preset",
                    ),
                ),
                (
                    "version",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="session",
                        to="models_app.version",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Alias",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        max_length=128,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[A-Za-z0-9_-][A-Za-z0-9_.-]*\\Z",
                                "Use letters, digits, '_', '-' and '.', not starting with a dot.",
                            )
                        ],
                    ),
                ),
                ("split_percent", models.FloatField(default=0)),
                ("shadow_percent", models.FloatField(default=0)),
                (
                    "counter_id",
                    models.BigIntegerField(default=models_app.models.random_id, editable=False),
                ),
                (
                    "model",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="aliases",
                        to="models_app.model",
                    ),
                ),
                (
                    "previous",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="models_app.version",
                    ),
                ),
                (
                    "shadow",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="shadows",
                        to="models_app.version",
                    ),
                ),
                (
                    "split",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="splits",
                        to="models_app.version",
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="aliases",
                        to="models_app.version",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "aliases",
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Example",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        max_length=128,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[A-Za-z0-9_-][A-Za-z0-9_.-]*\\Z",
                                "Use letters, digits, '_', '-' and '.', not starting with a dot.",
                            )
                        ],
                    ),
                ),
                ("inputs", models.TextField()),
                (
                    "outputs",
                    models.TextField(help_text="Only the outputs that are here are checked."),
                ),
                (
                    "rule",
                    models.CharField(
                        choices=[
                            ("label", "The label or top class agrees, row by row"),
                            ("exact", "Every value is the same"),
                            ("tolerance", "Every number is within the tolerance"),
                        ],
                        default="label",
                        max_length=16,
                        verbose_name="check",
                    ),
                ),
                (
                    "tolerance",
                    models.FloatField(default=0.001, help_text="The largest absolute difference."),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                (
                    "model",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="examples",
                        to="models_app.model",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "constraints": [
                    models.UniqueConstraint(fields=("model", "name"), name="one_example_a_name")
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="version",
            constraint=models.UniqueConstraint(
                fields=("model", "label"), name="one_version_a_label"
            ),
        ),
        migrations.AddIndex(
            model_name="usage",
            index=models.Index(fields=["version", "minute"], name="models_app__version_a52d2a_idx"),
        ),
        migrations.AddConstraint(
            model_name="alias",
            constraint=models.UniqueConstraint(fields=("model", "name"), name="one_alias_a_name"),
        ),
        migrations.RunPython(add_first_rows, migrations.RunPython.noop),
    ]
