"""Stands in for `supervaize.sdk` where no .pth file is read.

That is so after `pip install --target`. Anywhere else, the real package is found before this.
"""

import importlib
import sys
from pathlib import Path

sys.modules["supervaize"].__path__ = [str(Path(__file__).parents[1] / "supervaize_sdk/supervaize")]
del sys.modules[__name__]
importlib.import_module(__name__)
