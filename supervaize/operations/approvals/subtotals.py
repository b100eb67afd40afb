"""Having a worker add summaries up, so that no report has many to read singly."""

from approvals import figures
from approvals.models import Summary
from scheduling import queue
from scheduling.models import OUTSTANDING, WorkKind
from supervaize.db import transactions
from supervaize.workspaces.models import Workspace


def note_new(summary: Summary) -> None:
    # By a key, which costs no query. A workspace that this misses catches up when it is read.
    if summary.request_key % (figures.IN_A_SUBTOTAL // 5) == 0:
        plan(summary.workspace_id)


def catch_up(workspace: Workspace) -> None:
    is_behind = workspace.summaries.filter(subtotal=None)[figures.IN_A_SUBTOTAL - 1 :].exists()
    if is_behind and not workspace.work.filter(kind=WorkKind.ADD_UP, status__in=OUTSTANDING):
        plan(workspace.pk)


@transactions.atomic()
def plan(workspace: int) -> None:
    queue.follow_up(queue.build(WorkKind.ADD_UP, None, workspace_id=workspace))
