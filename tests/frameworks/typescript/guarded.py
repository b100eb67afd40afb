"""The twin of guarded.js: one guarded call for each line that it reads."""

import json
import os
import signal
import sys
import time
from typing import Annotated

from pydantic import AfterValidator, Field

from supervaize.sdk import ActionFailed, ApprovalPending, SupervaizeError, requires_approval
from tests.frameworks.bank import pay


def known(order):
    if order == "unknown":
        raise ValueError("There is no such order")
    return order


def refund(order: Annotated[str, AfterValidator(known)], amount: Annotated[int, Field(le=10_000)]):
    if order == "closed":
        raise ActionFailed("The account is closed.")
    pay(f"{order} {amount}")
    if order == "timeout":
        raise OverflowError("The bank did not answer.")
    if order == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if order == "slow":
        time.sleep(14)
    return f"Paid {amount}"


def call(order, amount, **keys):
    try:
        return requires_approval(id="r", **keys)(refund)(order, amount)
    except OverflowError:
        return "its own error"
    except (SupervaizeError, ApprovalPending) as error:
        return ": ".join(filter(None, [type(error).__name__, getattr(error, "feedback", "")]))


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(call(**json.loads(line))), flush=True)
