from django.db import migrations, models

import ykconsole.common.fields


def read_pods_again(apps, schema_editor):
    """The mirror now keeps the annotations of VPA and of placeholders."""
    apps.get_model("workloads", "Source").objects.filter(name="pods").update(lacks_columns=True)


class Migration(migrations.Migration):
    dependencies = [("workloads", "0006_outcomes")]

    operations = [
        migrations.CreateModel(
            name="HorizontalPodAutoscaler",
            fields=[
                ("key", models.TextField(primary_key=True, serialize=False)),
                ("name", models.TextField()),
                ("namespace", models.TextField()),
                ("target", models.TextField()),
                ("metrics", ykconsole.common.fields.ValueField()),
            ],
            options={"abstract": False},
        ),
        migrations.RunPython(read_pods_again, migrations.RunPython.noop),
    ]
