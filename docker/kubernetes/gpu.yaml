apiVersion: apps/v1
kind: Deployment
metadata:
  name: facejury
spec:
  template:
    spec:
      tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
      containers:
        - name: facejury
          env:
            - name: FACEJURY_PREPROCESSORS # one for each requested core; the container sees all of the node's
              valueFrom: { resourceFieldRef: { resource: requests.cpu } }
          resources:
            requests: { cpu: "3", memory: 6Gi } # three cores fit on the smallest T4 nodes, which have four
            limits: { memory: 10Gi, nvidia.com/gpu: 1 }
          volumeMounts: [{ name: engines, mountPath: /var/cache/facejury }]
      volumes:
        - name: engines # survives a container restart; with a ReadWriteMany claim, new pods reuse the engines too
          emptyDir: {}
