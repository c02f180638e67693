# Only pods labeled as clients reach the gRPC port, and facejury has no egress.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: facejury
spec:
  podSelector:
    matchLabels: { app: facejury }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { facejury-client: "true" }
      ports: [{ port: 8001 }]
    - ports: [{ port: 8002 }]
