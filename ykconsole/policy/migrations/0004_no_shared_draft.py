from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("policy", "0003_shared_draft")]

    operations = [
        *(
            migrations.AlterField(model, "change", models.ForeignKey("policy.change", models.CASCADE, related_name="+"))
            for model in ("override", "namespacepattern", "placementrule")
        ),
        *(migrations.RemoveField("placementrule", field) for field in ("partition", "position", "name")),
        migrations.DeleteModel("Queue"),
        migrations.DeleteModel("Partition"),
        migrations.DeleteModel("Draft"),
    ]
