import django.db.models.deletion
import ykconsole.common.fields
import ykconsole.engine.queues.model
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('policy', '0004_no_shared_draft'),
    ]

    operations = [
        migrations.CreateModel(
            name='Adjustment',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(max_length=16)),
                ('queue', models.TextField(blank=True)),
                ('namespace', models.TextField(blank=True)),
                ('resources', ykconsole.common.fields.ValueField(default=ykconsole.engine.queues.model.QueueResources)),
                ('until', models.DateTimeField()),
                ('reason', models.TextField()),
                ('author', models.TextField()),
                ('created_at', models.DateTimeField()),
                ('ended_at', models.DateTimeField(db_index=True, null=True)),
                ('ended_by', models.TextField(blank=True)),
            ],
            options={
                'ordering': ['-id'],
            },
        ),
        migrations.CreateModel(
            name='Switch',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('at', models.DateTimeField(db_index=True)),
                ('next_at', models.DateTimeField(null=True)),
                ('schedules', ykconsole.common.fields.ValueField(default=list)),
                ('adjustments', ykconsole.common.fields.ValueField(default=list)),
                ('digest', models.CharField(max_length=64)),
                ('queues_hash', models.CharField(max_length=64)),
                ('policy_loaded_at', models.DateTimeField(null=True)),
                ('queues_loaded_at', models.DateTimeField(null=True)),
                ('revision', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='policy.revision')),
            ],
            options={
                'ordering': ['-id'],
            },
        ),
    ]
