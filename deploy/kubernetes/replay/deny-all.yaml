# Stops the clients that ignore proxy variables. It takes a network plugin that enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
spec:
  podSelector:
    matchLabels:
      playhead/mode: replay
  policyTypes: [Ingress, Egress]
