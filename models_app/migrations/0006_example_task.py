from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("models_app", "0005_optimisations"),
    ]

    operations = [
        migrations.AddField(
            model_name="example",
            name="task",
            field=models.CharField(blank=True, db_default="", default="", max_length=24),
        ),
    ]
