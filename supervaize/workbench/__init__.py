"""The Django admin: the inbox, the review page, the workbench and a manager's pages."""
