import io
import subprocess
import threading
import traceback
import urllib.error
from http.client import HTTPMessage

import pytest

from playhead._values import Undecodable, decode_error, encode_error
from tests.unit.sdk.values.samples import Declined, errors, reraised


@pytest.mark.parametrize("error", [*errors(), subprocess.CalledProcessError(2, ["ls"], b"out")], ids=repr)
def test_an_exception_comes_back_with_its_type_arguments_text_and_attributes(error):
    back = reraised(error)
    assert (type(back), repr(back), str(back), vars(back)) == (type(error), repr(error), str(error), vars(error))
    for name in ("errno", "filename", "filename2", "code", "value", "object", "start", "name", "lineno"):
        assert getattr(back, name, None) == getattr(error, name, None)


def test_an_error_has_the_form_of_the_protocol():
    detail = {"type": "builtins:ValueError", "args": ["x"]}
    assert encode_error(ValueError("x")) == {"kind": "exception", "message": "ValueError: x", "detail": detail}


def test_a_class_with_two_built_in_bases_comes_back():
    class Both(ValueError, OSError): ...

    assert type(reraised(Both("x"))) is Both


def test_cause_and_notes_are_kept_and_a_cause_that_is_not_imported_is_left_out():
    error = ValueError("outer")
    error.__cause__, error.__notes__ = KeyError("inner"), ["a note"]
    assert (repr(reraised(error).__cause__), reraised(error).__notes__) == ("KeyError('inner')", ["a note"])
    encoded = encode_error(error)
    encoded["detail"]["cause"]["$value"]["type"] = "gone:GoneError"
    assert decode_error(encoded).__cause__ is None


def test_what_cannot_be_encoded_is_left_out_and_the_text_is_kept():
    error = ValueError("busy", threading.Lock())
    error.lock, error.again, error.and_again, error.tries, error.__cause__ = threading.Lock(), error, error, 3, error
    back = reraised(error)
    assert (str(back), vars(back)) == (str(error), {"tries": 3})


def test_an_exception_whose_text_fails_is_still_encoded():
    class Mute(Exception):
        def __str__(self):
            raise RuntimeError

    assert encode_error(Mute(1))["message"] == "Mute"


def test_an_error_of_urllib_keeps_its_status_and_its_body_is_not_consumed():
    headers = HTTPMessage()
    headers["Retry-After"] = "3"
    with urllib.error.HTTPError("http://shop.test/", 429, "Slow down", headers, io.BytesIO(b"body")) as error:
        back = reraised(error)
        assert error.read() == b"body"
    assert (back.code, back.headers["retry-after"], str(back)) == (429, "3", str(error))
    assert "Slow down" in traceback.format_exception(back)[-1]
    back.close()


@pytest.mark.parametrize(
    ("name", "cls"),
    [("TimeoutError", TimeoutError), ("urllib.error.URLError", urllib.error.URLError), ("Declined", Declined)],
)
def test_a_fault_names_its_exception_as_a_user_would(name, cls):
    assert type(decode_error({"type": name})) is cls
    assert decode_error({"kind": "exception", "message": "injected", "detail": {"type": name}}).args == ("injected",)


@pytest.mark.parametrize("name", ["NoSuchError", "dict", "os.system", "absent:BrokenPipeError", "", 5])
def test_a_name_that_is_no_imported_exception_is_refused(name):
    with pytest.raises(Undecodable):
        decode_error({"type": name})
