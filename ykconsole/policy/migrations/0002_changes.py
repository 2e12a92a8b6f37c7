"""The tables for open changes. The shared draft moves into them in the next migration."""

from django.db import migrations, models

from ykconsole.common.fields import ValueField
from ykconsole.policy.models import TreeEdits

EDITED_MODELS = ("override", "namespacepattern", "placementrule")


class Migration(migrations.Migration):
    dependencies = [("policy", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="ChangeControl",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("require_approval", models.BooleanField(default=False)),
                ("last_part_id", models.BigIntegerField(default=0)),
            ],
            options={
                "constraints": [models.CheckConstraint(condition=models.Q(pk=1), name="policy_one_change_control")]
            },
        ),
        migrations.CreateModel(
            name="Change",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("title", models.TextField(blank=True)),
                ("summary", models.TextField(blank=True)),
                ("author", models.TextField()),
                ("is_current", models.BooleanField(default=False)),
                ("editors", ValueField(default=list)),
                ("approver", models.TextField(blank=True)),
                ("base", models.PositiveIntegerField(default=0)),
                ("digest", models.CharField(max_length=64)),
                ("tree_edits", ValueField(default=TreeEdits)),
                ("adopted", ValueField(default=dict)),
                ("rollback_to", models.PositiveIntegerField(null=True)),
                ("edited_at", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["-id"],
                "constraints": [
                    models.UniqueConstraint(
                        fields=["author"], condition=models.Q(is_current=True), name="policy_one_current_change"
                    )
                ],
            },
        ),
        migrations.AddField("revision", "ids", ValueField(default=list)),
        migrations.AddField("revision", "publisher", models.TextField(blank=True)),
        migrations.AddField("revision", "approver", models.TextField(blank=True)),
        migrations.AddField("revision", "override_reason", models.TextField(blank=True)),
        migrations.AddField("revision", "rollback_to", models.PositiveIntegerField(null=True)),
        *(
            operation
            for model in EDITED_MODELS
            for operation in (
                migrations.AlterModelOptions(model, {}),
                migrations.AddField(
                    model, "change", models.ForeignKey("policy.change", models.CASCADE, null=True, related_name="+")
                ),
                migrations.AddField(model, "part_id", models.BigIntegerField(default=0), preserve_default=False),
            )
        ),
        migrations.AddField(
            "placementrule", "partition_part_id", models.BigIntegerField(default=0), preserve_default=False
        ),
    ]
