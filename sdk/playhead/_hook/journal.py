"""How a process tells the launcher what it saw: by appending a line of tab-separated fields to a file.

A line is in the file before the process sends its next request, so the launcher never has to wait for one.
"""

import os

PATH = os.environ.get("PLAYHEAD_JOURNAL", "")


def write(kind: str, *fields: str) -> None:
    if PATH:
        append(PATH, kind, *fields)


def append(path: str, *fields: str) -> None:
    line = "\t".join([field.replace("\t", " ").replace("\n", " ") for field in fields]) + "\n"
    # Opened each time, because a daemon closes the descriptors that it did not open itself.
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, line.encode(errors="replace"))
        finally:
            os.close(descriptor)
    except OSError:
        pass  # The launcher has gone; the agent carries on.
