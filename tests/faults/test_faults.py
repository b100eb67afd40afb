"""Every kind of fault, one after another, most of them in the middle of payments."""

import pytest

from tests.faults import faults, served
from tests.faults.plant import Plant
from tests.faults.run import run

pytestmark = pytest.mark.faults

IN_ORDER = (
    faults.terminate_workers_and_agents,
    faults.freeze_the_agents,
    faults.pause_everything,
    faults.pause_one_host,
    faults.freeze_postgresql,
    faults.step_the_clocks,
    faults.cut_connections,
    faults.crash_postgresql,
    served.lose_a_reply,
    served.take_the_service_down,
    faults.wedge_the_clusters,
    served.kill_a_worker_before_it_sends,
    served.kill_a_worker_while_it_sends,
    served.kill_a_worker_after_it_has_sent,
    faults.kill_a_web_process,
    faults.kill_serve,
    faults.kill_a_pull_agent,
    faults.kill_every_q2_worker,
    faults.kill_each_other_part_of_a_cluster,
    faults.kill_work,
    faults.rotate_the_secret_key,
)


@pytest.fixture
def plant(tmp_path):
    plant = Plant(tmp_path)
    yield plant
    plant.close()


def test_nothing_is_lost_or_paid_twice_and_only_a_sigkill_leaves_an_outcome_unknown(plant):
    def one_by_one(await_progress):
        for fault in IN_ORDER:
            if fault is faults.wedge_the_clusters:
                assert "Replacing" not in plant.site.log.read_text()
            print(fault.__name__)
            yield fault
            await_progress()

    run(plant, one_by_one)
