import pytest

from playhead_proxy.wire.sse import Event, events


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_lines_may_end_in_any_of_the_three_ways(end):
    body = b"event: greet\ndata: one\ndata:two\n\ndata:  three\n\n".replace(b"\n", end)
    assert list(events(body)) == [Event("one\ntwo", "greet"), Event(" three")]


def test_comments_other_fields_and_a_byte_order_mark_are_passed_over():
    assert list(events(b"\xef\xbb\xbfdata: a\n\n: busy\n\nevent: ping\n\nid: 4\ndata: b\n\n")) == [
        Event("a"),
        Event("b"),
    ]


def test_a_unicode_line_separator_does_not_end_a_line():
    assert list(events("data: a\u2028b\x85c\n\n".encode())) == [Event("a\u2028b\x85c")]


def test_a_stream_cut_inside_a_character_gives_its_last_event_as_far_as_it_got():
    assert list(events("data: a\n\ndata: né".encode()[:-1])) == [Event("a"), Event("n\ufffd")]
