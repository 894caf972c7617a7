"""The fence around a replayed agent's files: the sandbox, or else Landlock, or else the hook's guard."""

import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from playhead_proxy.engine.report import Change, FileChange, file_view
from playhead_proxy.errors import PlayheadError
from playhead_proxy.launch.namespace import unix
from playhead_proxy.launch.namespace.helper import Helper
from playhead_proxy.launch.sandbox import Landlock, Sandbox

_LIST = "playhead-files.json"


class FileFence:
    """Puts up the strongest fence that there is around the helper, which is to become the agent.

    `no_mounts` says why there is no mount namespace, if there is none. The agent shares the `stage` folder with us.
    """

    def __init__(
        self,
        helper: Helper | None,
        no_mounts: str | None,
        resources: ExitStack,
        write: Iterable[Path],
        sockets: Iterable[Path],
        stage: Path,
    ) -> None:
        self.variables: dict[str, str] = {}
        self.why_no_sandbox = no_mounts
        self._sandbox: Sandbox | None = None
        self._landlock: Landlock | None = None
        self._refused: dict[Path, str] = {}
        self._writable = writable = tuple(Path(os.path.realpath(path)) for path in write)
        if helper and not no_mounts:
            exposed = [Path(os.path.realpath(path)) for path in (stage, *sockets, *unix.kept_sockets())]
            try:
                helper.require_mounts()
                self._sandbox = Sandbox(helper, resources, writable, exposed)
                return
            except OSError as error:
                self.why_no_sandbox = error.strerror or str(error)
        temporary = tempfile.TemporaryDirectory(prefix="playhead-scratch-", ignore_cleanup_errors=True)
        scratch = Path(resources.enter_context(temporary)).resolve()
        for name, folder in (("TMPDIR", "tmp"), ("XDG_CACHE_HOME", "cache"), ("npm_config_cache", "npm")):
            (scratch / folder).mkdir()
            self.variables[name] = str(scratch / folder)
        self.variables |= {
            "PYTHONDONTWRITEBYTECODE": "1",
            "GIT_OPTIONAL_LOCKS": "0",  # Otherwise `git status` writes the index.
            "PLAYHEAD_GUARD_FILES": "1",
            "PLAYHEAD_WRITE": "\n".join(map(str, (*writable, scratch))),
        }
        if helper:
            with suppress(OSError):
                self._landlock = Landlock(helper, resources, (*writable, scratch, stage.resolve()))

    @property
    def is_sandbox(self) -> bool:
        return self._sandbox is not None

    @property
    def is_guard_only(self) -> bool:
        return not (self._sandbox or self._landlock)

    def describe(self) -> str:
        but = f", but for {', '.join(map(str, self._writable))}" if self._writable else ""
        if self._sandbox:
            return f"files: sandbox; writes are discarded{but}"
        if self._landlock:
            return f"files: Landlock; writes are refused{but}. No sandbox: {self.why_no_sandbox}"
        return (
            f"files: guard, which is weaker: it refuses only the writes of Python and Node code{but}. "
            f"No Landlock, and no sandbox: {self.why_no_sandbox}"
        )

    def note_refusal(self, fields: list[str]) -> None:
        """Takes a journal line from the hook's guard."""
        self._refused.setdefault(Path(fields[0]), fields[1] if len(fields) > 1 else Change.CHANGED)

    def finish(self, keep_in: Path | None) -> tuple[FileChange, ...]:
        """Call it once the agent has ended."""
        discarded = self._sandbox.finish() if self._sandbox else {}
        fence = self._sandbox or self._landlock
        files = _listed(discarded, is_refused=False)
        files += _listed({**(fence.refused if fence else {}), **self._refused}, is_refused=True)
        if keep_in:
            self._keep(files, keep_in)
        return tuple(files)

    def _keep(self, files: list[FileChange], folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / _LIST).write_text(json.dumps([file_view(file) for file in files], indent=2) + "\n")
            for file in files:
                if self._sandbox and file.change != Change.DELETED and not file.is_refused:
                    self._sandbox.save(Path(file.path), folder)
        except OSError as error:
            raise PlayheadError(f"cannot keep the agent's files in {folder}: {error.strerror}") from None


def check_keep_folder(folder: Path | None) -> None:
    """Before the agent runs, so that a wrong path does not cost a replay."""
    if folder is None:
        return
    existing = next(filter(os.path.lexists, (folder, *folder.absolute().parents)))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise PlayheadError(f"--keep-files cannot write to {folder}")
    if existing == folder and any(folder.iterdir()):
        raise PlayheadError(f"--keep-files needs a new or empty folder, and {folder} is not empty")


def _listed(changes: Mapping[Path, str], *, is_refused: bool) -> list[FileChange]:
    listed = sorted((str(path), change) for path, change in changes.items())
    return [FileChange(path, change, is_refused) for path, change in listed if "/__pycache__/" not in f"{path}/"]
