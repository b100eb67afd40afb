"""The route for erasing."""

from typing import Any

from rest_framework.views import APIView

from supervaize.api.operation import operation
from supervaize.operations.erasing import erasures
from supervaize.protocol.erasures import Erase, ErasureRecord
from supervaize.workspaces.access import Actor


class Erasures(APIView):
    # Not keyed: it runs in many transactions, and a receipt would keep what it was asked to erase.
    @operation("erase", body=Erase, needs_body=True, returns=ErasureRecord, keyed=False)
    def post(self, actor: Actor, body: Erase) -> Any:
        """Erase what agents and people wrote. Open work, and what ended lately, is only listed."""
        return erasures.erase(actor, body).record.model_dump()
