apiVersion: apps/v1
kind: Deployment
metadata:
  name: facejury
spec:
  selector:
    matchLabels: { app: facejury }
  progressDeadlineSeconds: 2700 # the startup probe's 30 minutes, and 15 for a new node to pull the image
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app: facejury }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8002"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: facejury
          image: facejury
          args: [--decision-log=/proc/1/fd/1] # the container's standard output, which the cluster rotates
          ports:
            - { name: grpc, containerPort: 8001 }
            - { name: metrics, containerPort: 8002 }
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # /health means that an inference succeeded recently. Liveness allows the launcher time to restart Triton.
          startupProbe: # allows 30 minutes for compiling engines
            httpGet: &health { path: /health, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 360
          readinessProbe: { httpGet: *health, periodSeconds: 3, timeoutSeconds: 3, failureThreshold: 3 }
          livenessProbe: { httpGet: *health, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 12 }
          lifecycle:
            preStop: # lets gateways remove this pod before it stops listening
              exec: { command: [sleep, "5"] }
          volumeMounts:
            - { name: shared-memory, mountPath: /dev/shm }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: shared-memory
          emptyDir: { medium: Memory, sizeLimit: 2Gi }
        - name: tmp
          emptyDir: {}
