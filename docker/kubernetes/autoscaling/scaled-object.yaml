# Needs KEDA. Scales on the mean time that requests wait for the model with the longest queue, in microseconds.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: facejury
spec:
  scaleTargetRef: { name: facejury }
  minReplicaCount: 2
  maxReplicaCount: 10
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleUp: # a new pod takes minutes to compile its engines, during which the metric stays high
          policies: [{ type: Pods, value: 2, periodSeconds: 300 }]
        scaleDown: { stabilizationWindowSeconds: 600 }
  triggers:
    - type: prometheus
      metricType: Value # the query is already a mean over the pods
      metadata:
        serverAddress: http://prometheus-server.monitoring.svc # your Prometheus
        ignoreNullValues: "false" # missing metrics must not scale the deployment down
        threshold: "1000"
        query: >-
          max(sum by (model) (rate(nv_inference_queue_duration_us{model=~"facejury.*"}[2m]))
          / clamp_min(sum by (model) (rate(nv_inference_request_success{model=~"facejury.*"}[2m])), 1))
