"""Calls a guarded function with the SDK of the Python that runs this file.

For each count on standard input, it makes that many calls, and prints the seconds that they took.
"""

import sys
import time
import uuid
from decimal import Decimal

from supervaize.sdk import requires_approval


@requires_approval(id=lambda order, **_: order, timeout=5)
def refund(order: str, amount: Decimal):
    return "refunded"


for count in sys.stdin:
    began = time.perf_counter()
    for _ in range(int(count)):
        assert refund(uuid.uuid4().hex, Decimal("45.00")) == "refunded"
    print(time.perf_counter() - began, flush=True)
