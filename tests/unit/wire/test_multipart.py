from random import Random

import httpx
import pytest

from playhead_proxy.model import header
from playhead_proxy.wire.multipart import Part, parse

TYPE = "multipart/form-data; boundary=b"
BODY = b'--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n--b--\r\n'


def test_a_real_clients_upload_is_read_back_exactly():
    content = b"\r\n--\r\n\r\n\xff\r\n"
    request = httpx.Request("POST", "http://a.test", data={"e": ""}, files={"f": ("a;b.bin", content, "image/png")})
    parts = parse(request.read(), request.headers["content-type"])
    assert [(part.name, part.filename, header(part.headers, "content-type"), part.data) for part in parts] == [
        ("e", None, "", b""),
        ("f", "a;b.bin", "image/png", content),
    ]


def test_a_quoted_boundary_and_a_part_without_headers_are_read():
    assert parse(b"--a b\r\n\r\nx\r\n--a b--", 'Multipart/Related; Boundary="a b"') == [Part((), None, None, b"x")]


def test_a_form_may_be_empty():
    assert parse(b"--b--\r\n", TYPE) == []


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"preamble\r\n" + BODY,
        BODY + b"epilogue",
        BODY + BODY,
        BODY[:-4],
        BODY.replace(b"--b\r\n", b"--bx\r\n"),
        BODY.replace(b"Content-Disposition:", b"no colon"),
        BODY.replace(b"\r\n\r\n", b"\r\n"),
    ],
)
def test_a_body_with_bytes_outside_well_formed_parts_is_refused(body):
    with pytest.raises(ValueError, match=r"boundary|header"):
        parse(body, TYPE)


def test_a_content_type_without_a_boundary_is_refused():
    with pytest.raises(ValueError, match="no multipart boundary"):
        parse(BODY, "multipart/form-data")


def test_no_changed_byte_goes_unnoticed():
    random = Random(0)
    for index in list(range(len(BODY))) * 10:
        changed = BODY[:index] + bytes([random.randrange(128, 256)]) + BODY[index + 1 :]
        try:
            parts = parse(changed, TYPE)
        except ValueError:
            continue
        assert parts != parse(BODY, TYPE)
