apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  template:
    spec:
      containers:
        - name: agent
          env:
            # With this, boundaries still run when the sidecar is down.
            - { name: PLAYHEAD_MODE, value: record }
      initContainers:
        - name: playhead
          args:
            - serve
            - --publish-ca=/var/lib/playhead-trust
            - --drain=30s
            - --push=$(RUNS_URL)
            - --label=pod=$(POD_NAME)
            - --max-age=7d
            - --max-size=2GB
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
          # RUNS_URL (s3://BUCKET/PREFIX) and the bucket's AWS_* variables.
          envFrom:
            - secretRef: { name: playhead-storage }
