import django.db.models.deletion
from django.db import migrations, models

import models_app.models


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="StorePlace",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("number", models.BigIntegerField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="model",
            name="examples_revision",
            field=models.BigIntegerField(db_default=0, default=0, editable=False),
        ),
        migrations.AddField(
            model_name="revision",
            name="database_id",
            field=models.BigIntegerField(default=models_app.models.random_id),
        ),
        migrations.AddField(
            model_name="version",
            name="rules_edition",
            field=models.PositiveIntegerField(db_default=0, default=0, editable=False),
        ),
        migrations.AddField(
            model_name="version",
            name="unproved_because",
            field=models.TextField(
                blank=True,
                db_default="it has not been checked yet",
                default="it has not been checked yet",
            ),
        ),
        migrations.CreateModel(
            name="RetiredName",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=128)),
                ("digest", models.CharField(blank=True, max_length=64)),
                (
                    "origin",
                    models.CharField(
                        blank=True,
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
                (
                    "model",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="retired_names",
                        to="models_app.model",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("model", "name"), name="one_retirement_a_name")
                ],
            },
        ),
    ]
