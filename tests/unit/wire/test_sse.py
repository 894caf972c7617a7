import pytest

from playhead_proxy.wire.streams import SseEvent, sse_events


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_lines_may_end_in_any_of_the_three_ways(end):
    body = b"event: greet\ndata: one\ndata:two\n\ndata:  three\n\n".replace(b"\n", end)
    assert list(sse_events(body)) == [SseEvent("one\ntwo", "greet"), SseEvent(" three")]


def test_comments_other_fields_and_a_byte_order_mark_are_passed_over():
    assert list(sse_events(b"\xef\xbb\xbfdata: a\n\n: busy\n\nevent: ping\n\nid: 4\ndata: b\n\n")) == [
        SseEvent("a"),
        SseEvent("b"),
    ]


def test_a_unicode_line_separator_does_not_end_a_line():
    assert list(sse_events("data: a\u2028b\x85c\n\n".encode())) == [SseEvent("a\u2028b\x85c")]


def test_a_stream_cut_inside_a_character_gives_its_last_event_as_far_as_it_got():
    assert list(sse_events("data: a\n\ndata: né".encode()[:-1])) == [SseEvent("a"), SseEvent("n\ufffd")]
