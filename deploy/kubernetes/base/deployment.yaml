apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: agent
    spec:
      # The sidecar is stopped after the agent: 30 s for the agent, 30 s to drain, and the rest to push.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: playhead
          image: playhead:0.1.0
          restartPolicy: Always # Makes it a sidecar, which starts before the agent and outlives it.
          args: [serve, --publish-ca=/var/lib/playhead-trust, --drain=30s]
          # The kubelet cannot reach loopback, so the probes run inside the container.
          startupProbe:
            exec:
              command: [playhead, health, --ready]
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            exec:
              command: [playhead, health]
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            exec:
              command: [playhead, health, --ready]
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 256Mi, ephemeral-storage: 3Gi }
            limits: { cpu: "1", memory: 1Gi, ephemeral-storage: 5Gi }
          securityContext:
            runAsUser: 10001
            runAsGroup: 10001
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: store, mountPath: /var/lib/playhead }
            - { name: trust, mountPath: /var/lib/playhead-trust }
      containers:
        - name: agent
          image: agent:latest
          env:
            - { name: PLAYHEAD_URL, value: "http://127.0.0.1:8081" }
            - { name: HTTP_PROXY, value: "http://127.0.0.1:8080" }
            - { name: HTTPS_PROXY, value: "http://127.0.0.1:8080" }
            - { name: http_proxy, value: "http://127.0.0.1:8080" }
            - { name: https_proxy, value: "http://127.0.0.1:8080" }
            - { name: NO_PROXY, value: "" }
            - { name: no_proxy, value: "" }
            - { name: NODE_USE_ENV_PROXY, value: "1" }
            - { name: SSL_CERT_FILE, value: /etc/playhead/bundle.pem }
            - { name: REQUESTS_CA_BUNDLE, value: /etc/playhead/bundle.pem }
            - { name: CURL_CA_BUNDLE, value: /etc/playhead/bundle.pem }
            - { name: AWS_CA_BUNDLE, value: /etc/playhead/bundle.pem }
            - { name: NODE_EXTRA_CA_CERTS, value: /etc/playhead/bundle.pem }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { cpu: "1", memory: 1Gi }
          securityContext:
            runAsUser: 1000 # Any but the sidecar's, whose traffic transparent mode exempts.
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: trust, mountPath: /etc/playhead, readOnly: true }
            - { name: scratch, mountPath: /tmp }
      volumes:
        # Holds the runs and the authority's private key. Only the sidecar mounts it.
        - name: store
          emptyDir: { sizeLimit: 4Gi }
        - name: trust
          emptyDir: { medium: Memory, sizeLimit: 4Mi }
        - name: scratch
          emptyDir: {}
