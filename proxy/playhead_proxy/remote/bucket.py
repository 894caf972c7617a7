"""The objects under one URL. This is the only module that touches obstore, which it imports at the first request."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from playhead_proxy.errors import PlayheadError
from playhead_proxy.text import clip, printable

if TYPE_CHECKING:
    from obstore.store import ClientConfig, LocalStore, S3Store

_S3 = re.compile(r"s3://([A-Za-z0-9][\w.-]*)((?:/(?!\.\.?(?:/|$))[^/?#\x00-\x1f]+)*)/*", re.ASCII)
_FILE = re.compile(r"file://(?:localhost)?(/[^\x00]*)")
_DENIAL = re.compile("AccessDenied|403 Forbidden|Permission denied")
_CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_SKIP_SIGNATURE",
)


class BucketError(PlayheadError):
    """The bucket could not be reached, or refused. Trying again may help."""


class AccessDenied(BucketError):
    """The bucket does not allow this kind of request."""


class Bucket:
    """Any thread may use it. Making one checks the URL and sends nothing."""

    def __init__(self, url: str) -> None:
        self._folder: Path | None = None
        if found := _S3.fullmatch(url):
            self._name, self._prefix = found[1], found[2].lstrip("/")
            self.url = url.rstrip("/")
        elif (found := _FILE.fullmatch(url)) and "%00" not in url:
            self._folder = Path(unquote(found[1]))
            self.url = self._folder.as_uri()
        else:
            shown = printable(re.sub(r"//[^/]*@", "//...@", url))
            raise PlayheadError(f"{shown!r} is not a remote: write s3://BUCKET/PREFIX or file:///FOLDER")

    def put(self, key: str, data: bytes) -> None:
        """The object appears whole or not at all."""
        with self._explaining("write to"):
            if self._folder:
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._client.put(key, data, max_concurrency=2)

    def get(self, key: str, most: int) -> bytes:
        """Raises ValueError if the object is missing or, without reading it, if it has over `most` bytes."""
        problem = "it is missing"
        with self._explaining("read from"), suppress(FileNotFoundError):
            result = self._client.get(key)
            if result.meta["size"] <= most:
                return bytes(result.bytes())
            problem = f"it is larger than the limit of {most >> 20} MiB"
        raise ValueError(problem)

    def delete(self, key: str) -> None:
        with self._explaining("delete from"), suppress(FileNotFoundError):
            self._client.delete(key)

    def keys(self, folder: str) -> dict[str, float]:
        """Returns when each object under a folder was written."""
        with self._explaining("list"):
            pages = self._client.list(folder, chunk_size=1000)
            return {each["path"]: each["last_modified"].timestamp() for page in pages for each in page}

    def folders(self, folder: str) -> list[str]:
        with self._explaining("list"):
            return list(self._client.list_with_delimiter(folder)["common_prefixes"])

    @cached_property
    def _client(self) -> "S3Store | LocalStore":
        from obstore.store import LocalStore, S3Store

        if self._folder:
            if not self._folder.is_dir():
                raise OSError("there is no such folder")
            return LocalStore(self._folder)
        if _is_on("AWS_EC2_METADATA_DISABLED") and not any(map(os.environ.get, _CREDENTIALS)):
            raise OSError("there are no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        # These few retries cover a stale connection. Outages are the shipper's to wait out, since it can be stopped.
        pauses = timedelta(milliseconds=100), timedelta(milliseconds=400)
        return S3Store(
            self._name,
            prefix=self._prefix or None,
            client_options=_client_options(),
            retry_config={
                "max_retries": 2,
                "retry_timeout": timedelta(seconds=10),
                "backoff": {"init_backoff": pauses[0], "max_backoff": pauses[1], "base": 2},
            },
        )

    @contextmanager
    def _explaining(self, verb: str) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            kind = AccessDenied if _DENIAL.search(str(error)) else BucketError
            raise kind(printable(f"cannot {verb} {self.url}: {_cause(error)}")) from None


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes", "on")


def _client_options() -> "ClientConfig":
    options: ClientConfig = {"allow_http": _is_on("AWS_ALLOW_HTTP"), "timeout": "15m", "read_timeout": "30s"}
    if authorities := os.environ.get("AWS_CA_BUNDLE"):
        options["root_certificate"] = Path(authorities).read_bytes()
    if proxy := os.environ.get("AWS_PROXY_URL"):
        options["proxy_url"] = proxy
    else:
        # HTTPS_PROXY may name a sidecar, which would record its own uploads and ship those too. The one way to make
        # obstore ignore it is to name another proxy, and then exempt every host from that.
        options["proxy_url"], options["proxy_excludes"] = "http://127.0.0.1:0", "*,0.0.0.0/0,::/0"
    return options


def _cause(error: Exception) -> str:
    text = str(error)
    # The rest of an S3 error can quote the request that was signed, with its session token.
    if answer := re.search(r"<Code>([^<\n]*+)</Code>(?:\s*+<Message>([^<\n]*+)</Message>)?", text):
        return clip(": ".join(filter(None, answer.groups())), 300)
    if "BadScheme" in text:
        return "its endpoint is plain HTTP. Set AWS_ALLOW_HTTP=true to allow that"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    first = text.partition("\n")[0].partition("<")[0]
    system = re.search(r'message: "([^"]+)"', text)
    return f"{system[1]} ({clip(first, 200)})" if system else clip(first, 300)
