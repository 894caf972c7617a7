import time
from datetime import UTC, datetime, timedelta

import pytest

MID_2001 = datetime(2001, 6, 15, 12, tzinfo=UTC).timestamp()


def in_2001():
    return {"PLAYHEAD_CLOCK_SHIFT": repr(MID_2001 - time.time()), "TZ": "UTC"}


def read_every_clock():
    import logging
    import pickle
    import time
    from datetime import date, datetime, timezone

    seconds = [time.time(), time.time_ns() / 1e9, time.clock_gettime(time.CLOCK_REALTIME)]
    seconds.append(time.clock_gettime_ns(time.CLOCK_REALTIME) / 1e9)
    moments = [datetime.now(), datetime.now(tz=timezone.utc), datetime.utcnow(), datetime.today(), date.today()]  # noqa: UP017
    years = [time.gmtime(second).tm_year for second in seconds] + [moment.year for moment in moments]
    years += [time.localtime()[0], time.gmtime(None)[0], time.ctime()[-4:], time.asctime()[-4:], time.strftime("%Y")]
    years.append(logging.Formatter("%(asctime)s").format(logging.makeLogRecord({}))[:4])
    print(*years)

    class Moment(datetime):
        pass

    assert [type(moment) for moment in (*moments[3:], Moment.now())] == [datetime, date, Moment]
    assert [moment.tzinfo is None for moment in moments[:3]] == [True, False, True]
    assert pickle.loads(pickle.dumps([moments, time.time, datetime.now])) == [moments, time.time, datetime.now]
    assert time.strftime("%Y", time.gmtime(0)) == "1970"
    assert abs(time.clock_gettime(time.CLOCK_MONOTONIC) - time.monotonic()) < 3600
    time.sleep(0.001)
    assert time.time() > seconds[0]


@pytest.mark.parametrize("interpreter", ["3.10", "3.11", "3.12", "3.13"], indirect=True)
def test_every_wall_clock_of_python_is_shifted_and_keeps_its_types(hooked, interpreter):
    assert hooked.python(read_every_clock, using=interpreter, **in_2001()) == [" ".join(["2001"] * 15)]


def test_pydantic_takes_a_shifted_datetime_as_any_other(hooked):
    def agent():
        import pydantic

        class Order(pydantic.BaseModel, strict=True):
            placed: datetime = pydantic.Field(default_factory=datetime.now)

        print(Order().model_dump_json()[:21], Order(placed=datetime.now()).placed.date())

    assert hooked.python(agent, **in_2001()) == ['{"placed":"2001-06-15 2001-06-15']


def test_nodes_date_is_shifted_and_stays_a_date(hooked):
    source = """
        import { statSync } from "node:fs";
        class Moment extends Date {}
        console.log(...[new Date(), new Date(Date.now()), new Date(Date()), new Moment()].map((d) => d.getFullYear()));
        console.log(new Date(0).getFullYear(), new Moment() instanceof Moment, statSync(".").mtime instanceof Date);
    """

    assert hooked.node(source, **in_2001()) == ["2001 2001 2001 2001", "1970 true true"]


def test_a_refund_window_that_has_closed_since_is_open_again_at_the_recorded_time(hooked):
    def agent(bought):
        print("refund" if datetime.now() - datetime.fromisoformat(bought) < timedelta(days=30) else "too late")

    bought = (datetime.now() - timedelta(days=50)).isoformat()

    assert hooked.python(agent, bought) == ["too late"]
    assert hooked.python(agent, bought, PLAYHEAD_CLOCK_SHIFT=str(-40 * 86400)) == ["refund"]
