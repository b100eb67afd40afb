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


@pytest.mark.parametrize(
    ("text", "words", "days"),
    [
        ("0 6 * * MON-SUN", "Monday through Sunday", [1, 2, 3, 4]),
        ("0 6 * * sat-sun", "Saturday and Sunday", [6, 7, 13, 14]),
        ("0 6 * * 5-0", "Friday through Sunday", [5, 6, 7, 12]),
        ("0 6 1-31 * MON", "At 06:00 every day", [1, 2, 3, 4]),
        ("0 6 1 * 0-6", "At 06:00 every day", [1, 2, 3, 4]),
        ("0 6 2 * MON", "and on Monday", [1, 2, 8, 15]),
        ("*/45 6 * * *", "At 06:00 and 06:45", [1, 1, 2, 2]),
        ("0-59/45 6 * * *", "At 06:00 and 06:45", [1, 1, 2, 2]),
        ("0 */24 * * *", "24th hour", [2, 3, 4, 5]),
    ],
)
def test_a_rule_runs_as_it_is_worded(text, words, days):
    cron = Cron.read(text, "UTC")
    assert words in cron.in_words()
    assert [run.day for run in cron.next_runs(read_time("2027-03-01T00:00Z"), 4)] == days


@pytest.mark.parametrize("text", ["*/90 * * * *", "0 */36 * * *", "0 0 1/45 * *", "0 0 * * */14"])
def test_a_step_that_is_longer_than_its_field_is_refused(text):
    with pytest.raises(Invalid, match="no step can be longer"):
        Cron.read(text, "UTC")


def test_a_stored_rule_with_such_a_step_is_worded_as_it_runs():
    assert Cron("*/90 * * * *", "UTC").in_words() == "At the start of every hour, UTC time"
