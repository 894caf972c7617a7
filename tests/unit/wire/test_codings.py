import gzip
import random
import zlib

import brotli
import pytest

from playhead_proxy.wire import codings
from playhead_proxy.wire.codings import zstd

CONTENT = "".join(f"data: événement {n}\n\n" for n in range(400)).encode()
PACKERS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstd.compress,
    "gzip, br": lambda data: brotli.compress(gzip.compress(data)),
}
UNPACKERS = {"gzip": gzip.decompress, "deflate": zlib.decompress, "br": brotli.decompress, "zstd": zstd.decompress}


def cut_up(data, seed):
    points = sorted(random.Random(seed).sample(range(len(data)), 6))
    return [data[start:end] for start, end in zip([0, *points], [*points, len(data)], strict=True)]


@pytest.mark.parametrize("coding", PACKERS)
def test_a_body_decodes_the_same_wherever_it_was_cut_into_chunks(coding):
    for seed in range(30):
        assert b"".join(codings.decode(cut_up(PACKERS[coding](CONTENT), seed), coding, 10**6)) == CONTENT


@pytest.mark.parametrize("coding", UNPACKERS)
def test_encoded_chunks_decode_on_arrival_and_make_a_standard_body(coding):
    chunks = cut_up(CONTENT, 1)
    encoded = codings.encode(chunks, coding, whole=True)
    assert codings.decode(encoded, coding, 10**6) == chunks
    assert UNPACKERS[coding](b"".join(encoded)) == CONTENT


@pytest.mark.parametrize("coding", UNPACKERS)
def test_a_cut_body_stays_cut(coding):
    encoded = codings.encode([CONTENT], coding, whole=False)
    assert codings.decode(encoded, coding, 10**6) == [CONTENT]
    with pytest.raises((EOFError, zlib.error, brotli.error, zstd.ZstdError)):
        UNPACKERS[coding](b"".join(encoded))


@pytest.mark.parametrize("coding", UNPACKERS)
def test_a_body_that_inflates_past_the_limit_is_refused(coding):
    with pytest.raises(codings.TooLarge):
        codings.decode([PACKERS[coding](bytes(3_000_000))], coding, 100_000)


@pytest.mark.parametrize("coding", UNPACKERS)
def test_a_decoder_gives_each_chunks_content_as_it_arrives(coding):
    chunks = cut_up(CONTENT, 1)
    decoder = codings.Decoder(coding)
    assert [decoder.feed(chunk, 10**6) for chunk in codings.encode(chunks, coding, whole=True)] == chunks


@pytest.mark.parametrize("coding", UNPACKERS)
def test_a_damaged_body_is_salvaged_up_to_the_damage_and_rebuilt_damaged(coding):
    damaged = codings.encode([CONTENT], coding, whole=False)[0] + b"\xff" * 20
    salvaged = codings.salvage(damaged, f"{coding}, UTF-8", 10**6)
    assert salvaged == codings.Salvaged(CONTENT, coding, is_damaged=True)
    with pytest.raises(codings.Undecodable):
        codings.decode([salvaged.rebuilt(b"other")], coding, 10**6)


def test_deflate_without_its_header_and_gzip_in_several_members_decode():
    assert codings.decode([zlib.compress(CONTENT, wbits=-15)], "deflate", 10**6) == [CONTENT]
    assert codings.decode([gzip.compress(b"one ") + gzip.compress(b"two")], "GZip", 100) == [b"one two"]


def test_signed_aws_chunks_decode_to_their_payload():
    body = b"3;chunk-signature=ab\r\nhel\r\n2;chunk-signature=cd\r\nlo\r\n0;chunk-signature=ef\r\n\r\n"
    assert codings.decode([body], "aws-chunked", 100) == [b"hello"]


@pytest.mark.parametrize("coding", [*UNPACKERS, "aws-chunked", "compress"])
def test_bytes_that_are_not_in_their_coding_are_named_as_such(coding):
    with pytest.raises(codings.Undecodable, match=coding):
        codings.decode([b"\xff\xff plain text, whatever the header says"], coding, 100)
