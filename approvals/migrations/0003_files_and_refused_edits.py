import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import supervaize.db.fields


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0002_rename_terms"),
        ("workspaces", "0002_append_only_audit"),
    ]

    operations = [
        migrations.AddField(
            model_name="approvalrequest",
            name="edit_refusal",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.CreateModel(
            name="File",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("file_id", models.CharField(max_length=40)),
                ("name", models.CharField(max_length=255)),
                ("content_type", models.CharField(max_length=100)),
                ("size", models.PositiveIntegerField()),
                ("sha256", models.CharField(max_length=64)),
                ("content", models.BinaryField()),
                ("agent_slugs", supervaize.db.fields.ExactJSONField(default=list)),
                ("uploaded_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "requests",
                    models.ManyToManyField(related_name="files", to="approvals.approvalrequest"),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="files",
                        to="workspaces.workspace",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("workspace", "file_id"), name="file_id_once")
                ],
            },
        ),
    ]
