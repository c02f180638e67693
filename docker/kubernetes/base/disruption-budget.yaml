apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: facejury
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # a pod that never starts must not block a node's drain
  selector:
    matchLabels: { app: facejury }
