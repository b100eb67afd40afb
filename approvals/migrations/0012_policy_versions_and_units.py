import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import supervaize.db.fields


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0011_index_conversations"),
        ("cases", "0004_parents_and_attempts"),
        ("workspaces", "0009_mark_typed_addresses"),
    ]

    operations = [
        migrations.CreateModel(
            name="PolicyVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                ("revision", models.PositiveIntegerField()),
                ("definition", supervaize.db.fields.ExactJSONField(null=True)),
                ("saved_by", models.TextField()),
                ("saved_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="budgetaccount",
            name="budget_account_once",
        ),
        migrations.AddField(
            model_name="approvalrequest",
            name="policy_doubts",
            field=supervaize.db.fields.ExactJSONField(null=True),
        ),
        migrations.AddField(
            model_name="approvalrequest",
            name="policy_redeem_hours",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="approvalrequest",
            name="revocation_reason",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="budgetaccount",
            name="currency",
            field=models.CharField(blank=True, default="", max_length=20),
        ),
        migrations.AddField(
            model_name="budgetaccount",
            name="scale",
            field=models.PositiveSmallIntegerField(default=0),
        ),
        migrations.AddIndex(
            model_name="approvalrequest",
            index=models.Index(
                condition=models.Q(("policy_doubts__isnull", False)),
                fields=["workspace", "id"],
                name="request_in_doubt",
            ),
        ),
        migrations.AddConstraint(
            model_name="budgetaccount",
            constraint=models.UniqueConstraint(
                fields=("workspace", "measure", "holder", "currency", "scale"),
                name="budget_account_once",
            ),
        ),
        migrations.AddField(
            model_name="policyversion",
            name="workspace",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="policy_versions",
                to="workspaces.workspace",
            ),
        ),
        migrations.AddConstraint(
            model_name="policyversion",
            constraint=models.UniqueConstraint(
                fields=("workspace", "name", "revision"), name="policy_revision_once"
            ),
        ),
    ]
