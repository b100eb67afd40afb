"""For running the web side under an ASGI server of your own."""

import os

import django
from django.utils.module_loading import import_string

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "supervaize.settings")
django.setup()

# By name, because the gateway's models cannot be imported before setup.
application = import_string("supervaize.server.gateway.Gateway")()
