from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("policy", "0004_no_shared_draft")]

    operations = [migrations.AddField("override", "gangs", models.BooleanField(db_default=False))]
