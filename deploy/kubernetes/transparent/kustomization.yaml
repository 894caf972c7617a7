# Records clients that ignore proxy variables too, by redirecting the pod's connections to ports 80 and 443.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../record
configMapGenerator:
  - name: playhead-redirect
    files: [redirect.nft]
patches:
  - path: redirect.yaml
    target: { kind: Deployment, name: agent }
