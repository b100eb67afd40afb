"""Runs management commands named on standard input, and answers with what they print."""

import io
import json
import os
import sys
from unittest import mock

import django
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.core.management import call_command
from django.db import connection

os.environ["DJANGO_SETTINGS_MODULE"] = "supervaize.settings"
django.setup()
PBKDF2PasswordHasher.iterations = 1

for line in sys.stdin:
    arguments, typed = json.loads(line)
    printed = io.StringIO()
    with mock.patch("sys.stdin", io.StringIO(typed)):
        call_command(*arguments, stdout=printed)
    connection.close()
    print(json.dumps(printed.getvalue()), flush=True)
