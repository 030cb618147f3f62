import random
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from croniter import croniter

from facefit.errors import FacefitError
from facefit.ops.cron import Cron

FRIDAY = datetime(2027, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("ordinary", "kubeflow"),
    [
        ("0 3 * * 1", "0 0 3 * * 1"),
        (" */15  8-18 * * MON-fri ", "0 */15 8-18 * * 1,2,3,4,5"),
        ("30 2 * * 7", "0 30 2 * * 0"),
        ("0 0 * * fri-sun", "0 0 0 * * 0,5,6"),
        ("0 0 1,15 jan-jul/3 *", "0 0 0 1,15 1,4,7 *"),
        ("@weekly", "0 0 0 * * 0"),
    ],
)
def test_conversion(ordinary, kubeflow):
    assert Cron.parse(ordinary).for_kubeflow() == kubeflow
    assert Cron.from_kubeflow(kubeflow) == Cron.parse(ordinary)


def test_monday_at_three_is_not_hourly_in_january():
    mondays = [datetime(2027, 1, day, 3, tzinfo=UTC) for day in (4, 11, 18)]
    assert Cron.parse("0 3 * * 1").next_times(FRIDAY) == mondays


def test_a_local_schedule_keeps_its_hour_when_the_clocks_change():
    times = Cron.parse("0 9 * * *").next_times(datetime(2027, 3, 27, tzinfo=ZoneInfo("Europe/Paris")))
    assert [(time.hour, time.tzname()) for time in times] == [(9, "CET"), (9, "CEST"), (9, "CEST")]


def test_the_six_fields_fire_when_the_five_would():
    rng = random.Random(0)

    def field(first, last):
        low, high = sorted(rng.sample(range(first, last + 1), 2))
        return rng.choice(["*", f"{low}", f"{low},{high}", f"{low}-{high}", f"{low}-{high}/2"])

    for _ in range(200):
        text = " ".join(field(*limits) for limits in [(0, 59), (0, 23), (1, 28), (1, 12), (1, 7)])
        start = FRIDAY + timedelta(hours=rng.randrange(9000))
        five = croniter(text, start)
        six = croniter(Cron.parse(text).for_kubeflow(), start, second_at_beginning=True)
        assert [six.get_next() for _ in range(3)] == [five.get_next() for _ in range(3)], text


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("0 0 3 * * 1", "five fields"),
        ("", "five fields"),
        ("@reboot", "five fields"),
        ("60 3 * * *", "minute runs from 0 to 59"),
        ("0 3 L * *", "day of the month"),
        ("0 3 * * 1#2", "day of the week"),
        ("*/0 3 * * *", "minute"),
        ("0 22-2 * * *", "backwards"),
        ("0 3 */2 * 1", "list the days"),
        ("0 0 30 2 *", "never comes"),
    ],
)
def test_refusals(text, advice):
    with pytest.raises(FacefitError, match=advice):
        Cron.parse(text)


def test_the_crontab_line_keeps_odd_names_as_text(tmp_path):
    folder = tmp_path / "100% of Zoé's $HOME; faces"
    folder.mkdir()
    line = Cron.parse("@daily").crontab_line(folder, [["echo", "a b", "$(date) 5%"]], Path("log"))
    assert line.startswith("0 0 * * * cd ")
    assert line.count("%") == line.count("\\%") == 2
    subprocess.run(["sh", "-c", line.split(maxsplit=5)[5].replace("\\%", "%")], check=True)
    assert (folder / "log").read_text() == "a b $(date) 5%\n"
