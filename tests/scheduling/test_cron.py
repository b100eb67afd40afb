"""A cron rule's times, across daylight saving and downtime."""

from datetime import timedelta

import pytest

from scheduling.cron import Cron
from supervaize.protocol.errors import Invalid
from supervaize.protocol.values import read_time

pytestmark = pytest.mark.once

# Paris skips 02:00 to 03:00 at 01:00 UTC on 28 March 2027, and repeats it on 31 October.
SPRING, AUTUMN = "2027-03-27T12:00Z", "2027-10-30T12:00Z"


@pytest.mark.parametrize(
    ("text", "after", "runs"),
    [
        ("0 6 * * mon-fri", "2027-03-26T04:00Z", ["26 05:00", "29 04:00"]),
        ("30 2 * * *", SPRING, ["28 01:00", "29 00:30"]),
        ("*/30 2 * * *", SPRING, ["28 01:00", "29 00:00"]),
        ("0 2,3 * * *", SPRING, ["28 01:00", "29 00:00"]),
        ("30 2 * * *", AUTUMN, ["31 00:30", "01 01:30"]),
        ("*/30 2 * * *", AUTUMN, ["31 00:00", "31 00:30", "01 01:00"]),
        ("0 */2 * * *", "2027-10-30T23:00Z", ["31 00:00", "31 03:00"]),
        ("30 2 * * *", "2027-10-31T01:15Z", ["01 01:30"]),
        ("@Hourly", "2027-10-30T23:30Z", ["31 00:00", "31 01:00", "31 02:00"]),
    ],
)
def test_a_skipped_or_repeated_time_runs_once(text, after, runs):
    found = Cron.read(text, " europe/paris").next_runs(read_time(after), len(runs))
    assert [f"{run:%d %H:%M}" for run in found] == runs


@pytest.mark.parametrize("text", ["*/20 * * * *", "30 2 * * *", "0 6 * * 1", "0 0 1 1 *"])
@pytest.mark.parametrize("hours", [0, 0.5, 13.1, 30, 24 * 40])
def test_the_latest_run_is_the_last_of_all_that_were_missed(text, hours):
    cron = Cron.read(text, "Europe/Paris")
    (first,) = cron.next_runs(read_time(SPRING), 1)
    now, walked = first + timedelta(hours=hours), first
    while (following := cron.next_runs(walked, 1)[0]) <= now:
        walked = following
    assert cron.latest_run(first, now) == walked


@pytest.mark.parametrize(
    ("text", "zone", "cause"),
    [
        ("0 6 * *", "UTC", "4 parts"),
        ("0 0 6 * * *", "UTC", "6 parts"),
        ("60 6 * * *", "UTC", "Bad minute"),
        ("0 6 30 2 *", "UTC", "Bad day-of-month"),
        ("0 6 * * 1#2/2", "UTC", "Bad day-of-week"),
        ("0 6 */31 * 1#2", "UTC", "No date fits"),
        ("0 6 * * *", "Paris", "IANA"),
        ("0 6 * * *", "localtime", "IANA"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(text, zone, cause):
    with pytest.raises(Invalid, match=cause):
        Cron.read(text, zone)
