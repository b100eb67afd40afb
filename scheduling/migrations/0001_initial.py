import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import scheduling.models
import supervaize.db.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("cases", "0001_initial"),
        ("workspaces", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Wakeup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("topics", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="WorkerPulse",
            fields=[
                (
                    "queue",
                    models.CharField(
                        choices=[("quick", "Quick"), ("slow", "Slow")],
                        max_length=10,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("seen_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Work",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "public_id",
                    models.CharField(
                        default=scheduling.models.new_public_id, max_length=40, unique=True
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("call", "Agent call"),
                            ("callback", "Decision callback"),
                            ("notify", "Notification"),
                            ("expire", "Expiry"),
                            ("remind", "Reminder"),
                            ("escalate", "Escalation"),
                            ("job_deadline", "Job deadline"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "queue",
                    models.CharField(choices=[("quick", "Quick"), ("slow", "Slow")], max_length=10),
                ),
                ("method", models.CharField(blank=True, max_length=20)),
                ("target", models.TextField(blank=True)),
                ("arguments", supervaize.db.fields.ExactJSONField(default=dict)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("executing", "Executing"),
                            ("suspended", "Suspended"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="pending",
                        max_length=20,
                    ),
                ),
                ("scheduled_at", models.DateTimeField()),
                ("not_after", models.DateTimeField(null=True)),
                ("has_paused", models.BooleanField(default=False)),
                ("pausable", models.BooleanField(default=False)),
                ("due_at", models.DateTimeField(null=True)),
                ("lease_until", models.DateTimeField(null=True)),
                ("worker", models.CharField(blank=True, max_length=200)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("reported_attempt", models.PositiveIntegerField(default=0)),
                ("setbacks", supervaize.db.fields.ExactJSONField(default=dict)),
                ("memo", supervaize.db.fields.ExactJSONField(default=dict)),
                ("history", supervaize.db.fields.ExactJSONField(default=list)),
                ("result", supervaize.db.fields.ExactJSONField(null=True)),
                ("error", models.TextField(blank=True)),
                ("traceback", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="work",
                        to="cases.agent",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="work",
                        to="cases.job",
                    ),
                ),
                (
                    "question",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="follow_ups",
                        to="cases.step",
                    ),
                ),
                (
                    "step",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="schedule",
                        to="cases.step",
                    ),
                ),
                ("waiting_on", models.ManyToManyField(related_name="waiters", to="cases.step")),
                (
                    "workspace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="work",
                        to="workspaces.workspace",
                    ),
                ),
            ],
            options={
                "verbose_name": "delivery",
                "verbose_name_plural": "deliveries",
                "indexes": [
                    models.Index(fields=["job", "status"], name="scheduling__job_id_f96d41_idx"),
                    models.Index(
                        fields=["workspace", "status", "id"], name="scheduling__workspa_9dfa22_idx"
                    ),
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)),
                        fields=["queue", "due_at"],
                        name="work_due",
                    ),
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)),
                        fields=["agent", "due_at", "id"],
                        name="work_due_by_agent",
                    ),
                    models.Index(
                        condition=models.Q(("lease_until__isnull", False)),
                        fields=["lease_until"],
                        name="work_leased",
                    ),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(
                                ("due_at__isnull", False),
                                ("lease_until", None),
                                ("status", "pending"),
                            ),
                            models.Q(("lease_until", None), ("status", "suspended")),
                            models.Q(
                                ("due_at", None),
                                ("lease_until__isnull", False),
                                ("status", "executing"),
                            ),
                            models.Q(
                                ("due_at", None),
                                ("lease_until", None),
                                ("status__in", ["completed", "failed", "cancelled"]),
                            ),
                            _connector="OR",
                        ),
                        name="work_times_fit_status",
                    )
                ],
            },
        ),
    ]
