# Records, and ships finished runs to object storage.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
labels:
  - pairs: { playhead/mode: record }
    includeSelectors: true
patches:
  - path: sidecar.yaml
