"""An agent for Python 3.14, whose annotations name a type that only a type checker imports."""

from __future__ import annotations

from decimal import Decimal
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from supervaize.sdk import Agent, AgentMethod, AgentMethods, JobResponse, requires_approval

if TYPE_CHECKING:
    from collections import OrderedDict


@requires_approval(id="deferred", editable=["amount"])
def pay(amount: Annotated[Decimal, Field(gt=0)], notes: OrderedDict | None) -> OrderedDict:
    return {"paid": repr(amount)}


def start(fields: OrderedDict) -> JobResponse:
    return JobResponse(status="completed", message=pay(Decimal(9), None)["paid"])


Agent("Bot", methods=AgentMethods(job_start=AgentMethod(method=start))).serve()
