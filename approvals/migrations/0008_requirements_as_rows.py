from decimal import Decimal

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import supervaize.db.fields


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0007_handovers"),
        ("cases", "0004_parents_and_attempts"),
        ("workspaces", "0006_cover"),
    ]

    operations = [
        migrations.RenameField("approvalrequest", "requirements", "former_requirements"),
        migrations.CreateModel(
            name="BudgetAccount",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("measure", models.CharField(max_length=64)),
                ("holder", models.CharField(max_length=64)),
                ("total", supervaize.db.fields.ExactDecimalField(default=Decimal("0"))),
            ],
        ),
        migrations.CreateModel(
            name="BudgetEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("total_before", supervaize.db.fields.ExactDecimalField()),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Comment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("username", models.TextField()),
                ("text", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Requirement",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("position", models.PositiveIntegerField(default=0)),
                ("policy", models.CharField(blank=True, max_length=200)),
                ("stage", models.PositiveIntegerField(null=True)),
                ("name", models.CharField(blank=True, max_length=200)),
                ("members", supervaize.db.fields.ExactJSONField(default=dict)),
                ("teams", supervaize.db.fields.ExactJSONField(default=list)),
                ("excluded", supervaize.db.fields.ExactJSONField(default=list)),
                ("reassigned_by", models.TextField(blank=True)),
                ("reason", models.TextField(blank=True)),
                ("quorum", models.PositiveIntegerField(default=1)),
                ("four_eyes", models.BooleanField(default=False)),
                ("separate_people", models.BooleanField(default=False)),
                ("escalate_after_hours", models.FloatField(null=True)),
                ("escalate_to", supervaize.db.fields.ExactJSONField(default=list)),
                ("escalated", models.BooleanField(default=False)),
                ("approved_by", supervaize.db.fields.ExactJSONField(default=list)),
                ("met", models.BooleanField(default=False)),
            ],
            options={
                "ordering": ("position",),
            },
        ),
        migrations.RemoveConstraint(
            model_name="vote",
            name="vote_once",
        ),
        migrations.AddField(
            model_name="approvalrequest",
            name="has_requirements",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="approvalrequest",
            name="policy_notes",
            field=supervaize.db.fields.ExactJSONField(default=list),
        ),
        migrations.AddField(
            model_name="approvalrequest",
            name="require_comment",
            field=supervaize.db.fields.ExactJSONField(default=list),
        ),
        migrations.AddField(
            model_name="approvalrequest",
            name="stranded",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="policy",
            name="members",
            field=supervaize.db.fields.ExactJSONField(default=dict),
        ),
        migrations.AddField(
            model_name="vote",
            name="covered_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="vote",
            name="covering",
            field=supervaize.db.fields.ExactJSONField(default=dict),
        ),
        migrations.AddField(
            model_name="vote",
            name="member_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="vote",
            name="on_behalf_of",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="vote",
            name="stages",
            field=supervaize.db.fields.ExactJSONField(default=list),
        ),
        migrations.AddIndex(
            model_name="approvalrequest",
            index=models.Index(
                condition=models.Q(("stranded", True)),
                fields=["workspace", "id"],
                name="request_stranded",
            ),
        ),
        migrations.AddIndex(
            model_name="approvalrequest",
            index=models.Index(
                condition=models.Q(("status", "pending"), ("has_requirements", True)),
                fields=["workspace", "id"],
                name="request_with_requirements",
            ),
        ),
        migrations.AddConstraint(
            model_name="vote",
            constraint=models.UniqueConstraint(
                fields=("request", "revision", "member_id", "decision"), name="vote_once"
            ),
        ),
        migrations.AddField(
            model_name="budgetaccount",
            name="workspace",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="workspaces.workspace",
            ),
        ),
        migrations.AddField(
            model_name="budgetentry",
            name="account",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="entries",
                to="approvals.budgetaccount",
            ),
        ),
        migrations.AddField(
            model_name="comment",
            name="request",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="comments",
                to="approvals.approvalrequest",
            ),
        ),
        migrations.AddField(
            model_name="requirement",
            name="request",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="requirements",
                to="approvals.approvalrequest",
            ),
        ),
        migrations.AddConstraint(
            model_name="budgetaccount",
            constraint=models.UniqueConstraint(
                fields=("workspace", "measure", "holder"), name="budget_account_once"
            ),
        ),
        migrations.AddIndex(
            model_name="budgetentry",
            index=models.Index(
                fields=["account", "at", "id"], name="approvals_b_account_2138a6_idx"
            ),
        ),
        migrations.AddConstraint(
            model_name="requirement",
            constraint=models.UniqueConstraint(
                fields=("request", "position"), name="requirement_once"
            ),
        ),
    ]
