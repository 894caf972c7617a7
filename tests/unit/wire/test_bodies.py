import gzip
from dataclasses import replace

from playhead_proxy.model import Chunk, Request, Response, header
from playhead_proxy.wire.bodies import decoded_response, on_the_wire

ASKED = Request("GET", "https", "files.test", 443, "/a", (("Accept-Encoding", "gzip, br"),))
PACKED = gzip.compress(b"content " * 50, mtime=1)
REPLY = Response(200, (("Content-Encoding", "gzip"), ("Content-Length", str(len(PACKED)))), (Chunk(0.1, PACKED),))


def test_a_compressed_reply_is_kept_as_its_content_and_served_compressed():
    kept = decoded_response(ASKED, REPLY)
    served = on_the_wire(ASKED, kept, whole=True)
    assert (kept.body, kept.verbatim) == (b"content " * 50, None)
    assert gzip.decompress(served.body) == kept.body
    assert header(served.headers, "content-length") == str(len(served.body))


def test_a_client_that_did_not_ask_for_compression_gets_the_very_same_bytes():
    plain = replace(ASKED, headers=())
    assert on_the_wire(plain, decoded_response(plain, REPLY), whole=True).body == PACKED


def test_a_reply_with_a_checksum_keeps_the_bytes_that_it_vouches_for():
    vouched = replace(REPLY, headers=(*REPLY.headers, ("x-amz-checksum-crc32", "AAAAAA==")))
    assert on_the_wire(ASKED, decoded_response(ASKED, vouched), whole=True) == vouched


def test_a_cut_reply_still_owes_the_client_bytes():
    cut = Response(200, (("Content-Length", "5"),), (Chunk(0, b"grew by redaction"),))
    served = on_the_wire(ASKED, cut, whole=False)
    assert int(header(served.headers, "content-length")) > len(served.body)


def test_a_head_reply_keeps_the_length_of_the_body_that_it_does_not_have():
    reply = Response(200, (("Content-Length", "1234"),))
    assert on_the_wire(replace(ASKED, method="HEAD"), reply, whole=True) == reply
