"""Stands in for `supervaize.protocol`, as the file beside it does for `supervaize.sdk`."""

import importlib
import sys

del sys.modules[__name__]
importlib.import_module("supervaize.sdk")
