from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("models_app", "0009_version_notes")]

    operations = [
        migrations.AddField(
            model_name="change",
            name="submission",
            field=models.BigIntegerField(db_index=True, editable=False, null=True),
        ),
        migrations.AddField(
            model_name="version",
            name="last_session",
            field=models.JSONField(blank=True, null=True),
        ),
    ]
