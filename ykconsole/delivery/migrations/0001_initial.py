import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('policy', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Clearance',
            fields=[
                ('target', models.CharField(max_length=16, primary_key=True, serialize=False)),
                ('meaning', models.CharField(max_length=64)),
                ('from_revision', models.PositiveIntegerField()),
                ('is_adoption', models.BooleanField()),
            ],
        ),
        migrations.CreateModel(
            name='Report',
            fields=[
                ('name', models.CharField(max_length=16, primary_key=True, serialize=False)),
                ('replicas', models.JSONField(default=list)),
                ('checksum', models.TextField()),
                ('marker', models.TextField()),
                ('hot_refresh', models.BooleanField(default=True)),
                ('has_rules', models.BooleanField(default=True)),
                ('partitions', models.JSONField(default=list)),
                ('is_askable', models.BooleanField(default=True)),
                ('error', models.TextField()),
                ('unchanged_since', models.DateTimeField(null=True)),
                ('checked_at', models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name='Target',
            fields=[
                ('name', models.CharField(max_length=16, primary_key=True, serialize=False)),
                ('location', models.TextField()),
                ('judged_for', models.PositiveIntegerField(default=0)),
                ('is_managed', models.BooleanField(default=True)),
                ('is_current', models.BooleanField(default=False)),
                ('checksum', models.CharField(max_length=64)),
                ('meaning', models.CharField(max_length=64)),
                ('marker', models.TextField()),
                ('hot_refresh', models.BooleanField(default=True)),
                ('partitions', models.JSONField(default=list)),
                ('drift', models.TextField()),
                ('content', models.TextField()),
                ('obstacle', models.TextField()),
                ('error', models.TextField()),
                ('changed_at', models.DateTimeField(null=True)),
                ('checked_at', models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name='TaskRun',
            fields=[
                ('name', models.CharField(max_length=100, primary_key=True, serialize=False)),
                ('lane', models.CharField(max_length=16)),
                ('period_seconds', models.FloatField()),
                ('host', models.TextField()),
                ('error', models.TextField()),
                ('ended_at', models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name='Delivery',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('target', models.CharField(max_length=16)),
                ('meaning', models.CharField(db_index=True, max_length=64)),
                ('written_at', models.DateTimeField(null=True)),
                ('loaded_at', models.DateTimeField(null=True)),
                ('repairs', models.PositiveIntegerField(default=0)),
                ('revision', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='policy.revision')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('revision', 'target'), name='one_delivery_a_target')],
            },
        ),
    ]
