from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("operations", "0003_pack_old_receipts")]

    operations = [migrations.RemoveField("receipt", "body")]
