import pytest

from playhead_proxy.errors import PlayheadError
from playhead_proxy.insight.timeline import Timeline
from playhead_proxy.model import Chunk, Response
from playhead_proxy.related import threads
from tests.unit.insight.runs import conversation, run_of, said
from tests.unit.match.scene import call, chat


def rows(recording):
    timeline = Timeline()
    return [timeline.add(step) for step in recording.steps]


def test_interleaved_conversations_with_the_same_opening_are_told_apart_by_their_answers():
    talks = [list(conversation("Hi", f"a{n}", f"b{n}", f"c{n}")) for n in range(3)]
    order = [(0, 0), (1, 0), (2, 0), (2, 1), (0, 1), (1, 1), (0, 2), (2, 2), (1, 2)]
    recording = run_of(*(talks[talk][turn] for talk, turn in order))
    assert [row.thread for row in rows(recording)] == [talk + 1 for talk, _ in order]


def test_a_row_holds_only_what_is_new_in_its_prompt():
    first, second = rows(run_of(*conversation("Hi", "one", "two")))
    assert (first.call.prompt.system, [turn.text for turn in first.call.prompt.messages]) == ("Be brief.", ["Hi"])
    assert (second.call.prompt.system, [turn.text for turn in second.call.prompt.messages]) == ("", ["And?"])
    assert second.extends == 1


def test_a_changed_system_prompt_is_new_but_starts_no_thread():
    early, _ = conversation("Hi", "one", "two", system="It is noon.")
    _, late = conversation("Hi", "one", "two", system="It is night.")
    row = rows(run_of(early, late))[1]
    assert (row.thread, row.call.prompt.system) == (1, "It is night.")


def test_a_retry_stays_in_its_thread_and_the_failure_is_an_error():
    busy = Response(429, (), (Chunk(0, b'{"error": {"message": "Slow down."}}'),))
    failed, retried = rows(run_of(chat("Hi", reply=busy), chat("Hi", reply=said("Hello"))))
    assert (failed.headline.is_error, failed.headline.summary, retried.headline.is_error) == (True, "Slow down.", False)
    assert (retried.thread, retried.call.prompt.messages) == (1, ())


def test_a_thread_takes_the_calls_around_it_and_not_those_inside_another():
    a, b = list(conversation("A", "1", "2")), list(conversation("B", "3", "4"))
    recording = run_of(a[0], call("https://api.test/a"), a[1], b[0], call("https://api.test/b"), b[1])
    assert (threads.positions(recording, 1), threads.positions(recording, 2)) == ([0, 1, 2], [3, 4, 5])
    with pytest.raises(PlayheadError, match=r"there is no thread 3: .* has 2 threads"):
        threads.positions(recording, 3)
