- op: add
  path: /spec/template/spec/initContainers/0/args/-
  value: --transparent=127.0.0.1:8082
# The API server has an authority of its own, which its clients pin.
- op: add
  path: /spec/template/spec/initContainers/0/args/-
  value: --pass-through=$(KUBERNETES_SERVICE_HOST)
- op: add
  path: /spec/template/spec/initContainers/0
  value:
    name: redirect
    image: playhead-redirect:0.1.0
    args: [--file, /etc/playhead-redirect/redirect.nft]
    resources:
      requests: { cpu: 10m, memory: 16Mi }
      limits: { cpu: 500m, memory: 64Mi }
    securityContext:
      runAsNonRoot: false
      runAsUser: 0
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities:
        drop: [ALL]
        add: [NET_ADMIN]
    volumeMounts:
      - { name: redirect, mountPath: /etc/playhead-redirect, readOnly: true }
- op: add
  path: /spec/template/spec/volumes/-
  value:
    name: redirect
    configMap: { name: playhead-redirect }
