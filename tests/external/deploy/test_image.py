"""The image, started with the arguments that the manifests give it."""

import json
import ssl
from string import Template

import pytest

from tests.external.deploy.tools import BUILDAH, DEPLOY, containers, output
from tests.harness.agents import answers, send
from tests.harness.origin import Origin

pytestmark = pytest.mark.timeout(600)  # Without overlay mounts, each container is a whole copy of its image.

POD = {"RUNS_URL": "file:///var/lib/playhead/bucket", "POD_NAME": "agent-0", "KUBERNETES_SERVICE_HOST": "192.0.2.1"}


def arguments(overlay):
    words = containers(overlay)["playhead"]["args"]
    return [Template(word.replace("(", "{").replace(")", "}")).substitute(POD) for word in words]


def agent_env(container):
    variables = containers("base")["agent"]["env"]
    return {each["name"]: each["value"].replace("/etc/playhead", str(container.trust)) for each in variables}


def test_it_runs_as_its_own_user_with_only_volumes_to_write_to_and_is_unhealthy_until_it_serves(container):
    assert container.execute("id", "-u").stdout == "10001\n"
    writable = container.execute("find", "/etc", "/opt", "/run", "/tmp", "/usr", "/var", "-type", "d,f", "-writable")
    assert set(writable.lines) == {"/var/lib/playhead", "/var/lib/playhead-trust", "/etc/playhead-run"}
    assert container.execute("playhead", "health").code == 1


def test_its_entry_point_records_pushes_and_replays(playhead, container, origin):
    container.serve(*arguments("record"))
    recorded = playhead.direct(send, origin.url, env=agent_env(container))
    stopped = container.stop()

    assert (stopped.code, answers(recorded, "status")) == (0, [200])
    assert stopped.stderr and all(isinstance(json.loads(line), dict) for line in stopped.stderr.splitlines())
    published = {path.name: path for path in container.trust.iterdir()}
    assert published.keys() == {"playhead.pem", "bundle.pem"}
    assert all(path.stat().st_mode & 0o004 and "PRIVATE" not in path.read_text() for path in published.values())
    files = container.execute("find", "/var/lib/playhead", "-type", "f", "-printf", "%U %P\\n").lines
    assert {line.partition("/")[0] for line in files} == {"10001 store", "10001 bucket"}

    assert container.execute("playhead", "export", "last", "-o", "/etc/playhead-run/run.playhead").code == 0
    with playhead.offline():
        container.serve(*arguments("replay"))
        replayed = playhead.direct(send, origin.url, f"{origin.url}/other", env=agent_env(container))
        container.stop()
    assert (replayed.lines[:1], answers(replayed, "miss")) == (recorded.lines, [False, True])


def test_the_transparent_overlay_records_a_client_that_knows_of_no_proxy(playhead, container, authority, listeners):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("api.test").configure_cert(context)
    listeners.append(origin := Origin(context))
    # An address on this namespace's own loopback device, whose port 443 leads to the origin.
    output("ip", "address", "replace", "192.0.2.10/32", "dev", "lo")
    rule = f"ip daddr 192.0.2.10 tcp dport 443 meta skuid 10001 dnat to {origin.address}"
    output("nft", f"table ip origin {{ chain out {{ type nat hook output priority -101; {rule}; }}; }}")

    redirect = output(*BUILDAH, "from", "--pull-never", "playhead-redirect").strip()
    try:
        options = ["--isolation=chroot", "--cap-add=CAP_NET_ADMIN"]
        options += [f"--volume={DEPLOY / 'kubernetes/transparent'}:/etc/playhead-redirect:ro"]
        for _ in range(2):
            output(*BUILDAH, "run", *options, redirect, "--", "nft", *containers("transparent")["redirect"]["args"])
    finally:
        output(*BUILDAH, "rm", redirect)
    assert output("nft", "list", "table", "inet", "playhead").count("redirect to") == 1

    container.serve(*arguments("transparent"))
    options = ["--cacert", container.trust / "playhead.pem", "--resolve", "api.test:443:192.0.2.10"]
    reply = playhead.direct(["curl", "-sS", "--fail", "--max-time", "30"], *options, "https://api.test/a")
    container.stop()

    assert json.loads(reply.stdout)["path"] == "/a"
    steps = json.loads(container.execute("playhead", "show", "last", "--json").stdout)["steps"]
    assert [step["name"] for step in steps] == ["GET api.test/a"]
