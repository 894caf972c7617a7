"""The Kubernetes manifests and the Compose files, as far as they can be checked without a cluster or an engine."""

import json

import pytest

from tests.external.deploy.tools import BUILT, DEPLOY, containers, output, pod, rendered, resource

each_overlay = pytest.mark.parametrize("overlay", ["base", "record", "replay", "transparent"])


@each_overlay
def test_the_manifests_match_the_kubernetes_schema(overlay, tmp_path):
    (file := tmp_path / "all.yaml").write_text(rendered(overlay))
    report = output(BUILT / "validator/bin/kubernetes-validate", "--strict", file)
    assert report.count("INFO") == rendered(overlay).count("\nkind: "), report


@each_overlay
def test_every_container_is_limited_and_confined(overlay):
    assert pod(overlay)["securityContext"]["runAsNonRoot"]
    for name, container in containers(overlay).items():
        security = container["securityContext"]
        assert security["readOnlyRootFilesystem"] and not security["allowPrivilegeEscalation"]
        assert security["capabilities"] == {"drop": ["ALL"]} | ({"add": ["NET_ADMIN"]} if name == "redirect" else {})
        assert (security["runAsUser"] == 0) == (name == "redirect")
        assert {"cpu", "memory"} <= container["resources"]["requests"].keys() & container["resources"]["limits"].keys()


@each_overlay
def test_the_agent_shares_only_the_certificate_with_a_native_sidecar(overlay):
    by_name = containers(overlay)
    sidecar, agent = ({each["name"]: each for each in by_name[name]["volumeMounts"]} for name in ("playhead", "agent"))
    assert by_name["playhead"]["restartPolicy"] == "Always"
    assert sidecar.keys() & agent.keys() == {"trust"} and agent["trust"]["readOnly"]
    assert f"--publish-ca={sidecar['trust']['mountPath']}" in by_name["playhead"]["args"]


@pytest.mark.parametrize(("overlay", "mode"), [("record", "record"), ("transparent", "record"), ("replay", "replay")])
def test_the_agent_is_told_the_mode(overlay, mode):
    assert {"name": "PLAYHEAD_MODE", "value": mode} in containers(overlay)["agent"]["env"]


def test_the_replay_policy_denies_everything_to_the_replay_pod_alone():
    policy = resource("replay", "NetworkPolicy")["spec"]
    selector = policy.pop("podSelector")["matchLabels"].items()
    assert policy == {"policyTypes": ["Ingress", "Egress"]}
    for overlay in ("replay", "record"):
        labels = resource(overlay, "Deployment")["spec"]["template"]["metadata"]["labels"].items()
        assert (selector <= labels) == (overlay == "replay")


def test_the_redirect_comes_first_and_exempts_the_sidecar_alone():
    by_name = containers("transparent")
    rules = resource("transparent", "ConfigMap")["data"]["redirect.nft"]
    exempt = [name for name, each in by_name.items() if f"skuid {each['securityContext']['runAsUser']} " in rules]
    assert (list(by_name), exempt) == (["redirect", "playhead", "agent"], ["playhead"])


@pytest.mark.parametrize("files", [["compose.yaml"], ["compose.yaml", "compose.replay.yaml"]], ids=["record", "replay"])
def test_the_compose_files_are_valid_and_keep_the_store_from_the_agent(files, tmp_path):
    command = [BUILT / "tools/bin/docker-compose", *(f"--file={DEPLOY / name}" for name in files)]
    config = output(*command, "config", "--format=json", env={"AGENT_IMAGE": "agent", "HOME": str(tmp_path)})
    services = json.loads(config)["services"]
    assert [(each["source"], each["read_only"]) for each in services["agent"]["volumes"]] == [("trust", True)]
    assert services["agent"]["environment"]["PLAYHEAD_MODE"] == ("replay" if len(files) > 1 else "record")
    assert (services["playhead"].get("network_mode") == "none") == ("compose.replay.yaml" in files)
