"""What `prepare` has installed and built."""

import subprocess
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[3]
DEPLOY = ROOT / "deploy"
BUILT = ROOT / "build" / "deploy"
BUILDAH = ["buildah", "--storage-driver=vfs", f"--root={BUILT / 'images'}", f"--runroot={BUILT / 'state'}"]


def output(*command: object, env: dict[str, str] | None = None) -> str:
    result = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def rendered(overlay: str) -> str:
    return output(BUILT / "tools/bin/kubectl", "kustomize", DEPLOY / "kubernetes" / overlay)


def resource(overlay: str, kind: str) -> dict:
    [found] = [each for each in yaml.safe_load_all(rendered(overlay)) if each["kind"] == kind]
    return found


def pod(overlay: str) -> dict:
    return resource(overlay, "Deployment")["spec"]["template"]["spec"]


def containers(overlay: str) -> dict[str, dict]:
    """By name, in the order in which they start."""
    spec = pod(overlay)
    return {each["name"]: each for each in spec["initContainers"] + spec["containers"]}
