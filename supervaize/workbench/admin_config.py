from importlib import import_module

from django.contrib.admin.apps import SimpleAdminConfig


class WorkbenchAdminConfig(SimpleAdminConfig):
    """The admin with only our own pages. The stock ones know nothing of workspaces."""

    default_site = "supervaize.workbench.site.WorkbenchSite"

    def ready(self) -> None:
        super().ready()
        import_module("supervaize.workbench.admin")
