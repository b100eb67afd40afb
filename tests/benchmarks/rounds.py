"""Comparing with the peers in alternating rounds, since a shared machine's speed drifts."""

from statistics import median

ROUNDS = 5


class Dbos:
    def __init__(self, site, postgres):
        database = postgres.create_database()
        self.process = site.spawn("-m", "tests.benchmarks.dbos_side", database, stdin=-1, stdout=-1)

    def measure(self, name):
        return answer_of(self.process, name)

    def close(self):
        self.process.stdin.close()
        self.process.wait()


def answer_of(process, line):
    """The figure that a helper process prints for a line."""
    process.stdin.write(f"{line}\n".encode())
    process.stdin.flush()
    return float(process.stdout.readline())


def sides_of(tenant):
    """Our tenant, and the last release's if that is measured too."""
    return [tenant, tenant.released] if tenant.released else [tenant]


def compare(tenant, dbos=None, *, rounds=ROUNDS, **takes):
    """The median of each measure, with each round's ratio to the release and to DBOS.

    A measure is a function of a tenant. `dbos` names DBOS's own.
    """

    def one_round(number):
        # Neither side always follows the other.
        sides = sides_of(tenant)[:: -1 if number % 2 else 1]
        taken = {
            (name, side is tenant): take(side) for name, take in takes.items() for side in sides
        }
        return taken | {"dbos": dbos and tenant.dbos and tenant.dbos.measure(dbos)}

    # The first round warms every side.
    _, *measured = map(one_round, range(rounds + 1))
    figures = {}
    for name in takes:
        own = [one[name, True] for one in measured]
        figures |= {name: median(own), f"{name}_rounds": own}
        for peer, key in (("released", (name, False)), ("dbos", "dbos")):
            if measured[0].get(key):
                figures[f"{name}_{peer}"] = [one[name, True] / one[key] for one in measured]
    return figures


def once_each(measure):
    """Makes a measure that is too long for rounds run once on each side."""

    def on_both(tenant):
        ours = measure(tenant)
        theirs = measure(tenant.released) if tenant.released else {}
        return ours | {f"{name}_released": [ours[name] / theirs[name]] for name in theirs}

    return on_both
