from botocore.eventstream import EventStreamBuffer

from playhead_proxy.wire.eventstream import build, frames

FIRST = build({":event-type": "chunk"}, b'{"a":1}')
SECOND = build({}, b"")


def test_botocore_reads_a_built_frame():
    buffer = EventStreamBuffer()
    buffer.add_data(FIRST)
    assert [(event.headers, event.payload) for event in buffer] == [({":event-type": "chunk"}, b'{"a":1}')]


def test_frames_know_their_offsets_and_can_be_rebuilt():
    found = list(frames(FIRST + SECOND))
    assert [(frame.start, frame.end) for frame in found] == [(0, len(FIRST)), (len(FIRST), len(FIRST + SECOND))]
    assert [build(frame.raw_headers, frame.payload) for frame in found] == [FIRST, SECOND]


def test_headers_of_every_kind_are_read():
    raw = b"\1t\0" + b"\1f\1" + b"\1i\4\xff\xff\xff\xfe" + b"\1b\6\0\2xy" + b"\1u\x09" + bytes(16)
    (frame,) = frames(build(raw, b""))
    assert frame.headers == {"t": True, "f": False, "i": -2, "b": b"xy", "u": bytes(16)}


def test_reading_stops_at_a_cut_or_damaged_frame():
    for index in range(len(FIRST)):
        damaged = FIRST[:index] + bytes([FIRST[index] ^ 1]) + FIRST[index + 1 :]
        assert [frame.end for frame in frames(SECOND + FIRST[:index])] == [len(SECOND)]
        assert [frame.end for frame in frames(SECOND + damaged + SECOND)] == [len(SECOND)]


def test_a_frame_with_malformed_headers_is_not_a_frame():
    assert list(frames(build(b"\1a\7\0\x09x", b""))) == list(frames(build(b"\1a\x63", b""))) == []
