from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0008_version_pipeline"),
    ]

    operations = [
        migrations.AddField(
            model_name="version",
            name="description",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="version",
            name="tags",
            field=models.JSONField(blank=True, db_default={}, default=dict),
        ),
        migrations.AddField(
            model_name="version",
            name="metrics",
            field=models.JSONField(blank=True, db_default={}, default=dict),
        ),
    ]
