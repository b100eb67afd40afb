"""The `supervaize` command, which is `manage.py` under another name."""

import gc
import os
import sys
from argparse import ArgumentParser
from importlib.metadata import version

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line

from supervaize.protocol.errors import SupervaizeError
from supervaize.workspaces.audit import verify_command


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "supervaize.settings")
    try:
        if sys.argv[1:] in (["--version"], ["version"]):
            print(version("supervaize"))
        elif sys.argv[1:3] == ["audit", "verify"]:
            _verify_without_settings()
        else:
            _set_up_django()
            execute_from_command_line(["supervaize", *sys.argv[1:]])
    except (ImproperlyConfigured, SupervaizeError) as error:
        sys.exit(f"supervaize: {error}")
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _set_up_django() -> None:
    """Start Django, and exempt what it imports from garbage collection, which never frees it."""
    gc.disable()
    django.setup()
    gc.freeze()
    # By default, it would collect several times in each request.
    gc.set_threshold(5000)
    gc.enable()


def _verify_without_settings() -> None:
    parser = ArgumentParser(prog="supervaize audit verify")
    verify_command.add_arguments(parser)
    options = parser.parse_args(sys.argv[3:])
    print(verify_command.verify_file(options.file, options.public_key, options.after))
