"""Outcomes, preemptions, records of deleted pods, and usage over time.

The worker moves the deleted pods into records, a batch at a time.
"""

from datetime import timedelta

import django.db.models.deletion
import django.db.models.manager
import ykconsole.common.fields
from django.db import migrations, models
from django.db.models import Case, Exists, F, OuterRef, Value, When


def fill_new_columns(apps, schema_editor):
    Application, Gap, Pod, QueueSample, Source = (
        apps.get_model("workloads", name) for name in ("Application", "Gap", "Pod", "QueueSample", "Source")
    )
    Pod.objects.filter(live=True).exclude(override="").exclude(escape="resized").update(
        freed_cpu=F("original_cpu") - F("cpu"), freed_memory=F("original_memory") - F("memory")
    )
    QueueSample.objects.update(mean=F("used"), mean_pending=F("pending"), peak_pending=F("pending"))
    Application.objects.filter(finished_at=None).exclude(reason="").update(waiting_since=F("state_since"))

    # Only the last phase of each pod was kept, so the outcome is known only if all the pods agree.
    pods = Pod.objects.filter(
        app_id=OuterRef("app_id"),
        placeholder=False,
        created_at__gte=OuterRef("submitted_at") - timedelta(seconds=1),
        created_at__lte=OuterRef("finished_at"),
    )
    Application.objects.filter(finished_at__isnull=False).update(
        outcome=Case(
            When(state__in=["Failed", "Rejected"], then=Value("failed")),
            When(~Exists(pods), then=Value("unknown")),
            When(~Exists(pods.exclude(phase="Succeeded")), then=Value("succeeded")),
            When(~Exists(pods.exclude(phase="Failed")), then=Value("failed")),
            default=Value("unknown"),
        )
    )
    if source := Source.objects.filter(name="pods").exclude(fresh_at=None).first():
        Gap.objects.create(source="pods", start=None, end=source.fresh_at)
    Source.objects.filter(name="pods").update(lacks_columns=True)


class Migration(migrations.Migration):

    dependencies = [
        ('workloads', '0005_forecast'),
    ]

    operations = [
        migrations.CreateModel(
            name='DailyUsage',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('by', models.TextField()),
                ('day', models.DateField()),
                ('name', models.TextField()),
                ('resource', models.TextField()),
                ('seconds', models.FloatField()),
            ],
        ),
        migrations.CreateModel(
            name='DailyWaits',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('by', models.TextField()),
                ('day', models.DateField()),
                ('name', models.TextField()),
                ('count', models.BigIntegerField()),
                ('total_seconds', models.FloatField()),
                ('longest_seconds', models.FloatField()),
            ],
        ),
        migrations.CreateModel(
            name='Gap',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('source', models.TextField()),
                ('start', models.DateTimeField(null=True)),
                ('end', models.DateTimeField()),
                ('filled', models.BooleanField(default=False)),
            ],
            options={
                'ordering': ['end'],
            },
        ),
        migrations.CreateModel(
            name='HistorySize',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('bytes', models.BigIntegerField()),
                ('measured_at', models.DateTimeField()),
                ('dropped_before', models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name='PodRecord',
            fields=[
                ('uid', ykconsole.common.fields.UidField(primary_key=True, serialize=False)),
                ('created_at', ykconsole.common.fields.CompactTimeField()),
                ('started_at', ykconsole.common.fields.CompactTimeField(null=True)),
                ('ended_at', ykconsole.common.fields.CompactTimeField()),
                ('gone_at', ykconsole.common.fields.CompactTimeField()),
                ('oom_killed_at', ykconsole.common.fields.CompactTimeField(null=True)),
                ('bypassed_at', ykconsole.common.fields.CompactTimeField(null=True)),
                ('exit_code', models.IntegerField(null=True)),
                ('oom_kills', models.IntegerField()),
                ('revision', models.IntegerField(null=True)),
                ('placeholder', models.BooleanField()),
                ('namespace', models.TextField()),
                ('name', ykconsole.common.fields.NameField()),
                ('app_id', ykconsole.common.fields.NameField()),
                ('owner', models.TextField()),
                ('queue', ykconsole.common.fields.NameField()),
                ('node', models.TextField()),
                ('phase', models.TextField()),
                ('status_reason', models.TextField()),
                ('outcome', models.TextField()),
                ('end_reason', models.TextField()),
                ('escape', models.TextField()),
                ('override', models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name='Preemption',
            fields=[
                ('uid', models.TextField(primary_key=True, serialize=False)),
                ('at', models.DateTimeField(db_index=True)),
                ('cause', models.TextField()),
                ('namespace', models.TextField()),
                ('name', models.TextField()),
                ('app_id', models.TextField()),
                ('queue', models.TextField()),
                ('resources', ykconsole.common.fields.ValueField()),
                ('taker_uid', models.TextField()),
                ('taker_namespace', models.TextField()),
                ('taker_name', models.TextField()),
                ('taker_app_id', models.TextField()),
                ('taker_queue', models.TextField()),
                ('revision', models.IntegerField(db_index=True, null=True)),
                ('unlinked_since', models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name='SharedColumns',
            fields=[
                ('hash', models.BigIntegerField(primary_key=True, serialize=False)),
                ('columns', ykconsole.common.fields.ValueField()),
                ('used_at', models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.AlterModelManagers(
            name='schedulerqueue',
            managers=[
                ('with_removed', django.db.models.manager.Manager()),
            ],
        ),
        migrations.RemoveIndex(
            model_name='application',
            name='application_shared',
        ),
        migrations.RemoveIndex(
            model_name='pod',
            name='pod_overridden',
        ),
        migrations.AddField(
            model_name='application',
            name='outcome',
            field=models.TextField(db_default=''),
        ),
        migrations.AddField(
            model_name='application',
            name='outcome_detail',
            field=models.TextField(db_default=''),
        ),
        migrations.AddField(
            model_name='application',
            name='waiting_since',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='namespace',
            name='earlier',
            field=ykconsole.common.fields.ValueField(default=tuple),
        ),
        migrations.AddField(
            model_name='pod',
            name='admitted',
            field=models.TextField(db_default=''),
        ),
        migrations.AddField(
            model_name='pod',
            name='app_user',
            field=models.TextField(db_default=''),
        ),
        migrations.AddField(
            model_name='pod',
            name='charged_until',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='pod',
            name='end_reason',
            field=models.TextField(db_default=''),
        ),
        migrations.AddField(
            model_name='pod',
            name='ended_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='pod',
            name='exit_code',
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name='pod',
            name='freed_cpu',
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name='pod',
            name='freed_memory',
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name='pod',
            name='oom_killed_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='pod',
            name='oom_kills',
            field=models.IntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name='pod',
            name='outcome',
            field=models.TextField(db_default=''),
        ),
        migrations.AddField(
            model_name='pod',
            name='queue',
            field=models.TextField(db_default=''),
        ),
        migrations.AddField(
            model_name='pod',
            name='started_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='queuesample',
            name='mean',
            field=ykconsole.common.fields.ValueField(default=dict),
        ),
        migrations.AddField(
            model_name='queuesample',
            name='mean_pending',
            field=ykconsole.common.fields.ValueField(default=dict),
        ),
        migrations.AddField(
            model_name='queuesample',
            name='peak_pending',
            field=ykconsole.common.fields.ValueField(default=dict),
        ),
        migrations.AddField(
            model_name='schedulerqueue',
            name='removed_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddIndex(
            model_name='application',
            index=models.Index(condition=models.Q(('spans_namespaces', True)), fields=['app_id'], name='application_spanning'),
        ),
        migrations.AddIndex(
            model_name='application',
            index=models.Index(fields=['namespace'], name='application_by_namespace'),
        ),
        migrations.AddIndex(
            model_name='application',
            index=models.Index(fields=['outcome'], name='application_by_outcome'),
        ),
        migrations.AddIndex(
            model_name='pod',
            index=models.Index(condition=models.Q(models.Q(('override', ''), _negated=True), ('live', True), ('oversized', False)), fields=['override', 'namespace', 'original_cpu', 'freed_cpu', 'original_memory', 'freed_memory'], name='pod_overridden'),
        ),
        migrations.AddIndex(
            model_name='pod',
            index=models.Index(condition=models.Q(('oom_killed_at__isnull', False)), fields=['oom_killed_at'], name='pod_oom_killed'),
        ),
        migrations.AddConstraint(
            model_name='dailyusage',
            constraint=models.UniqueConstraint(fields=('by', 'day', 'name', 'resource'), name='daily_usage'),
        ),
        migrations.AddConstraint(
            model_name='dailywaits',
            constraint=models.UniqueConstraint(fields=('by', 'day', 'name'), name='daily_waits'),
        ),
        migrations.AddIndex(
            model_name='gap',
            index=models.Index(fields=['source', 'end'], name='gap_by_age'),
        ),
        migrations.AddIndex(
            model_name='preemption',
            index=models.Index(fields=['app_id'], name='preemption_by_victim'),
        ),
        migrations.AddIndex(
            model_name='preemption',
            index=models.Index(fields=['taker_app_id'], name='preemption_by_taker'),
        ),
        migrations.AddIndex(
            model_name='preemption',
            index=models.Index(condition=models.Q(('unlinked_since__isnull', False)), fields=['at'], name='preemption_unlinked'),
        ),
        migrations.AddField(
            model_name='podrecord',
            name='origin',
            field=models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='workloads.sharedcolumns'),
        ),
        migrations.AddField(
            model_name='podrecord',
            name='sizes',
            field=models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='workloads.sharedcolumns'),
        ),
        migrations.AddIndex(
            model_name='podrecord',
            index=models.Index(fields=['app_id', 'ended_at'], name='record_by_application'),
        ),
        migrations.AddIndex(
            model_name='podrecord',
            index=models.Index(fields=['namespace'], name='record_by_namespace'),
        ),
        migrations.AddIndex(
            model_name='podrecord',
            index=models.Index(fields=['name'], name='record_by_name'),
        ),
        migrations.AddIndex(
            model_name='podrecord',
            index=models.Index(fields=['created_at'], name='record_by_age'),
        ),
        migrations.AddIndex(
            model_name='podrecord',
            index=models.Index(fields=['gone_at'], name='record_gone'),
        ),
        migrations.AddIndex(
            model_name='podrecord',
            index=models.Index(condition=models.Q(('override', ''), _negated=True), fields=['override'], name='record_overridden'),
        ),
        migrations.AddIndex(
            model_name='podrecord',
            index=models.Index(condition=models.Q(('escape', ''), _negated=True), fields=['created_at'], name='record_escaped'),
        ),
        migrations.AddIndex(
            model_name='podrecord',
            index=models.Index(condition=models.Q(('oom_killed_at__isnull', False)), fields=['oom_killed_at'], name='record_oom_killed'),
        ),
        migrations.AddIndex(
            model_name='podrecord',
            index=models.Index(condition=models.Q(('outcome', 'succeeded'), _negated=True), fields=['outcome', 'created_at'], name='record_unsuccessful'),
        ),
        migrations.AddIndex(
            model_name='podrecord',
            index=models.Index(fields=['queue'], name='record_by_queue'),
        ),
        migrations.AddIndex(
            model_name='application',
            index=models.Index(fields=['wait_seconds'], name='application_by_wait'),
        ),
        migrations.RunPython(fill_new_columns, migrations.RunPython.noop),
        migrations.AddIndex(
            model_name='application',
            index=models.Index(condition=models.Q(('latest', False), ('outcome', '')), fields=['id'], name='application_lacks_outcome'),
        ),
    ]
