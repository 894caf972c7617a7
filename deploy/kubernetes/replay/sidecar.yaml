apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  template:
    spec:
      automountServiceAccountToken: false
      containers:
        - name: agent
          env:
            - { name: PLAYHEAD_MODE, value: replay }
      initContainers:
        - name: playhead
          args: [serve, --publish-ca=/var/lib/playhead-trust, --replay=/etc/playhead-run/run.playhead]
          volumeMounts:
            - { name: run, mountPath: /etc/playhead-run, readOnly: true }
      volumes:
        - name: run
          configMap: { name: playhead-run }
