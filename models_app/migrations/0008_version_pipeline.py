from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0007_version_source"),
    ]

    operations = [
        migrations.AddField(
            model_name="version",
            name="pipeline",
            field=models.JSONField(blank=True, null=True),
        ),
    ]
