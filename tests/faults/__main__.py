"""`make test-faults-long`: a seeded run of many faults, each in the middle of payments."""

import random
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from tests.faults import faults, served
from tests.faults.plant import Plant
from tests.faults.run import run

# Each fault with its weight. Those that restart processes take longest, and so are rarer.
INSTANT = {
    faults.cut_connections: 22,
    faults.kill_a_web_process: 6,
    faults.kill_a_pull_agent: 4,
    faults.kill_work: 0.5,
    served.lose_a_reply: 1,
    served.kill_a_worker_before_it_sends: 0.5,
    served.kill_a_worker_while_it_sends: 0.5,
    served.kill_a_worker_after_it_has_sent: 0.5,
    faults.kill_every_q2_worker: 0.3,
}
LASTING = {
    faults.pause_everything: 18,
    faults.pause_one_host: 18,
    faults.freeze_postgresql: 18,
    faults.step_the_clocks: 8,
    faults.freeze_the_agents: 8,
    faults.crash_postgresql: 3,
    served.take_the_service_down: 1,
    faults.terminate_workers_and_agents: 1.5,
}


def main(count):
    chance, weights = random.Random(1), INSTANT | LASTING
    chosen = chance.choices(list(weights), list(weights.values()), k=count)

    def in_turn(await_progress):
        for number, fault in enumerate(chosen, 1):
            print(number, fault.__name__, file=sys.stderr)
            is_long = fault in LASTING and chance.random() < 0.015
            brief = partial(fault, seconds=chance.uniform(0.1, 0.8))
            yield fault if is_long or fault in INSTANT else brief
        await_progress()

    with tempfile.TemporaryDirectory() as home:
        plant = Plant(Path(home))
        try:
            run(plant, in_turn)
        finally:
            plant.close()
    print(dict(Counter(fault.__name__ for fault in chosen)))


main(int(sys.argv[1]))
