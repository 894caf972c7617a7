"""What RUN stands for: a run in the store, or a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playhead_proxy.errors import PlayheadError
from playhead_proxy.model import Recording
from playhead_proxy.redact import Declared
from playhead_proxy.store import Store, StoreError


@contextmanager
def opened_run(store: Path, reference: str, secrets: Declared) -> Iterator[Recording]:
    """A run's name wins over a file's, unless it is written as a path."""
    file = Path(reference)
    with Store.open(store) as opened:
        try:
            run = None if "/" in reference and os.path.exists(file) else opened.find(reference)
        except StoreError:
            if os.path.isfile(file):
                run = None
            elif "/" in reference or file.suffix in (".playhead", ".har", ".yaml", ".yml"):
                raise PlayheadError(f"there is no file {reference}, and no run of that name in {store}") from None
            else:
                raise
        if run:
            yield opened.load(run.id)
            return
    from playhead_proxy.formats import safe
    from playhead_proxy.session.redaction import build_redactor

    yield safe.load(file, build_redactor(secrets))
