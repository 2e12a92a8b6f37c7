from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('delivery', '0004_admission_keys'),
    ]

    operations = [
        migrations.AddField(
            model_name='delivery',
            name='switch',
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name='target',
            name='switch',
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name='target',
            name='temporary',
            field=models.TextField(db_default='', default=''),
        ),
    ]
