from botocore.eventstream import EventStreamBuffer

from playhead_proxy.wire.streams import aws_frames, build_aws_frame

FIRST = build_aws_frame({":event-type": "chunk"}, b'{"a":1}')
SECOND = build_aws_frame({}, b"")


def test_botocore_reads_a_built_frame():
    buffer = EventStreamBuffer()
    buffer.add_data(FIRST)
    assert [(event.headers, event.payload) for event in buffer] == [({":event-type": "chunk"}, b'{"a":1}')]


def test_frames_know_their_offsets_and_can_be_rebuilt():
    found = list(aws_frames(FIRST + SECOND))
    assert [(frame.start, frame.end) for frame in found] == [(0, len(FIRST)), (len(FIRST), len(FIRST + SECOND))]
    assert [build_aws_frame(frame.raw_headers, frame.payload) for frame in found] == [FIRST, SECOND]


def test_headers_of_every_kind_are_read():
    raw = b"\1t\0" + b"\1f\1" + b"\1i\4\xff\xff\xff\xfe" + b"\1b\6\0\2xy" + b"\1u\x09" + bytes(16)
    (frame,) = aws_frames(build_aws_frame(raw, b""))
    assert frame.headers == {"t": True, "f": False, "i": -2, "b": b"xy", "u": bytes(16)}


def test_reading_stops_at_a_cut_or_damaged_frame():
    for index in range(len(FIRST)):
        damaged = FIRST[:index] + bytes([FIRST[index] ^ 1]) + FIRST[index + 1 :]
        assert [frame.end for frame in aws_frames(SECOND + FIRST[:index])] == [len(SECOND)]
        assert [frame.end for frame in aws_frames(SECOND + damaged + SECOND)] == [len(SECOND)]


def test_a_frame_with_malformed_headers_is_not_a_frame():
    assert (
        list(aws_frames(build_aws_frame(b"\1a\7\0\x09x", b"")))
        == list(aws_frames(build_aws_frame(b"\1a\x63", b"")))
        == []
    )
