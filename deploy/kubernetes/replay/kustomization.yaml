# Replays the fixture in the ConfigMap playhead-run, in a pod with no network.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - deny-all.yaml
nameSuffix: -replay
labels:
  - pairs: { playhead/mode: replay }
    includeSelectors: true
patches:
  - path: sidecar.yaml
