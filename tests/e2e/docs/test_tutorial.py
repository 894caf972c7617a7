"""The tutorial, typed into one shell in an empty folder, with its files saved and its output compared."""

import os
import re
import socket
import sys
from pathlib import Path

from tests.harness.manual import PAGES, commands

# The test's own environment already has what these would install.
INSTALLING = ("python3 -m venv", ". .venv/bin/activate", "pip install")
END_OF_BLOCK = "the end of block"


def save(name, text):
    return f"cat > {name} <<'END_OF_FILE'\n{text}END_OF_FILE"


def typed(command):
    """The command, and a check of its exit code, which is 0 unless its comment says otherwise."""
    code = re.search(r"# exits with (\d+)$", command)
    return f'{command}\ncode=$?; [ $code = {code[1] if code else 0} ] || {{ echo "exit code $code"; exit 1; }}'


def follow(tutorial):
    """Returns the shell script that a reader types, and the output that the page shows after each `sh` block."""
    script, shown, files = ["exec 2>&1", "trap 'kill $(jobs -p) 2>/dev/null' EXIT"], [], {}
    for lead_in, block, language, text in re.findall(r"(?ms)(.*?)(^```(\w+)\n(.*?)^```)", tutorial):
        if language == "sh":
            script += [typed(command) for command in commands(block) if not command.startswith(INSTALLING)]
            script.append(f"echo '{END_OF_BLOCK} {len(shown)}.'")
            shown.append("")
        elif language == "text":
            shown[-1] = text
        else:
            [name] = re.findall(r"(?:Save .* as|Replace .* in) `(\w+\.py)`", lead_in)
            if function := re.search(r"Replace `(\w+)` in", lead_in):
                [old] = re.findall(rf"(?m)^@.*\ndef {function[1]}\(.*\n(?: .*\n)+", files[name])
                text = files[name].replace(old, text)
            files[name] = text
            script.append(save(name, text))
    return "\n".join(script), shown


def test_the_tutorial_works_word_for_word(playhead):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script, shown = follow(PAGES["tutorial"].read_text().replace("8765", str(port)))
    path = os.pathsep.join([str(Path(sys.executable).parent), playhead.env["PATH"]])

    shell = playhead.spawn(["bash", "-c", script], env={"PATH": path})
    for number in range(len(shown)):
        shell.expect(f"{END_OF_BLOCK} {number}.")
    result = shell.finish()

    assert result.code == 0, result.stdout
    *printed, _ = result.stdout.split(END_OF_BLOCK)
    for expected, output in zip(shown, printed, strict=True):
        for line in expected.splitlines():
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert re.search(f"(?m)^{pattern}$", output), f"{line!r} is not in:\n{output}"
    # The recording pays, and so does the test that fails. Nothing else runs the faulty tool.
    assert [number for number, output in enumerate(printed) if "PAYING" in output] == [1, 6]
