from decimal import Decimal

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import supervaize.db.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("workspaces", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Agent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("slug", models.CharField(max_length=100)),
                ("name", models.CharField(max_length=200)),
                (
                    "transport",
                    models.CharField(
                        choices=[
                            ("none", "Reports only"),
                            ("hosted", "Hosted"),
                            ("pull", "Pull"),
                            ("webhook", "Webhook"),
                            ("supervaizer", "Supervaizer controller"),
                            ("agentfield", "AgentField node"),
                        ],
                        default="none",
                        max_length=20,
                    ),
                ),
                ("declaration", supervaize.db.fields.ExactJSONField(default=dict)),
                ("encrypted_parameters", models.TextField(blank=True)),
                ("encrypted_webhook_secret", models.TextField(blank=True)),
                ("last_seen_at", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="agents",
                        to="workspaces.workspace",
                    ),
                ),
            ],
            options={
                "ordering": ("slug",),
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("job_id", models.CharField(max_length=200)),
                ("name", models.TextField(blank=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("in_progress", "In progress"),
                            ("awaiting", "Awaiting"),
                            ("cancelling", "Cancelling"),
                            ("cancelled", "Cancelled"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                        ],
                        max_length=20,
                    ),
                ),
                ("reported_status", models.CharField(blank=True, max_length=20)),
                ("message", models.TextField(blank=True)),
                ("payload", supervaize.db.fields.ExactJSONField(null=True)),
                ("error_message", models.TextField(blank=True)),
                ("error_traceback", models.TextField(blank=True)),
                (
                    "total_cost",
                    supervaize.db.fields.ExactDecimalField(default=Decimal("0")),
                ),
                ("fields", supervaize.db.fields.ExactJSONField(null=True)),
                ("job_instructions", supervaize.db.fields.ExactJSONField(default=dict)),
                ("requested_by", models.CharField(blank=True, max_length=200)),
                ("started_by", models.CharField(blank=True, max_length=200)),
                ("implicit", models.BooleanField(default=False)),
                ("fingerprint", models.CharField(blank=True, max_length=64)),
                ("stop_reason", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("last_news_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("deadline", models.DateTimeField(null=True)),
                ("stopped_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="jobs",
                        to="cases.agent",
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="jobs",
                        to="workspaces.workspace",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Case",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("case_id", models.CharField(max_length=200)),
                ("name", models.TextField()),
                ("description", models.TextField(blank=True)),
                ("metadata", supervaize.db.fields.ExactJSONField(null=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("in_progress", "In progress"),
                            ("awaiting", "Awaiting"),
                            ("cancelling", "Cancelling"),
                            ("cancelled", "Cancelled"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                        ],
                        default="in_progress",
                        max_length=20,
                    ),
                ),
                ("last_index", models.PositiveIntegerField(default=0)),
                (
                    "steps_cost",
                    supervaize.db.fields.ExactDecimalField(default=Decimal("0")),
                ),
                ("final_cost", supervaize.db.fields.ExactDecimalField(null=True)),
                ("case_result", supervaize.db.fields.ExactJSONField(null=True)),
                ("implicit", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("closed_at", models.DateTimeField(null=True)),
                (
                    "workspace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="cases",
                        to="workspaces.workspace",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="cases",
                        to="cases.job",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(null=True)),
                ("message", models.TextField(null=True)),
                ("cost", supervaize.db.fields.ExactDecimalField(default=Decimal("0"))),
                ("payload", supervaize.db.fields.ExactJSONField(null=True)),
                ("is_final", models.BooleanField(default=False)),
                ("error", models.TextField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("index", models.PositiveIntegerField()),
                (
                    "step_type",
                    models.CharField(
                        choices=[
                            ("report", "Report"),
                            ("question", "Question"),
                            ("scheduled", "Scheduled"),
                            ("decision", "Decision"),
                            ("outcome", "Outcome"),
                        ],
                        default="report",
                        max_length=20,
                    ),
                ),
                ("step_id", models.CharField(max_length=200, null=True)),
                ("replay_key", models.CharField(max_length=200, null=True)),
                ("fingerprint", models.CharField(blank=True, max_length=64)),
                ("late", models.BooleanField(default=False)),
                ("patched_at", models.DateTimeField(null=True)),
                (
                    "case",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="steps",
                        to="cases.case",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="StepVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(null=True)),
                ("message", models.TextField(null=True)),
                ("cost", supervaize.db.fields.ExactDecimalField(default=Decimal("0"))),
                ("payload", supervaize.db.fields.ExactJSONField(null=True)),
                ("is_final", models.BooleanField(default=False)),
                ("error", models.TextField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "step",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="earlier_versions",
                        to="cases.step",
                    ),
                ),
            ],
            options={
                "ordering": ("pk",),
            },
        ),
        migrations.AddConstraint(
            model_name="agent",
            constraint=models.UniqueConstraint(
                fields=("workspace", "slug"), name="agent_slug_once"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["workspace", "id"], name="cases_job_workspa_d9c877_idx"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                fields=["workspace", "status", "id"], name="cases_job_workspa_949a32_idx"
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(fields=("workspace", "job_id"), name="job_id_once"),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "status__in",
                        [
                            "queued",
                            "in_progress",
                            "awaiting",
                            "cancelling",
                            "cancelled",
                            "completed",
                            "failed",
                        ],
                    )
                ),
                name="job_status_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("stopped_at", None),
                    ("status__in", ["cancelling", "cancelled"]),
                    _connector="OR",
                ),
                name="stopped_job_stays_stopped",
            ),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(fields=["workspace", "id"], name="cases_case_workspa_9fc9f5_idx"),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                fields=["workspace", "status", "id"], name="cases_case_workspa_210f3c_idx"
            ),
        ),
        migrations.AddConstraint(
            model_name="case",
            constraint=models.UniqueConstraint(fields=("job", "case_id"), name="case_id_once"),
        ),
        migrations.AddConstraint(
            model_name="case",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "status__in",
                        [
                            "queued",
                            "in_progress",
                            "awaiting",
                            "cancelling",
                            "cancelled",
                            "completed",
                            "failed",
                        ],
                    )
                ),
                name="case_status_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.UniqueConstraint(fields=("case", "index"), name="step_index_once"),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.UniqueConstraint(
                condition=models.Q(("step_id__isnull", False)),
                fields=("case", "step_id"),
                name="step_id_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.UniqueConstraint(
                condition=models.Q(("replay_key__isnull", False)),
                fields=("case", "replay_key"),
                name="step_replay_key_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.CheckConstraint(
                condition=models.Q(("index__gte", 1)), name="step_index_from_one"
            ),
        ),
    ]
