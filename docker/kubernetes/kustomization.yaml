# The tensorrt target: kubectl apply -k docker/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [base]
components: [autoscaling] # add `tls` to encrypt
patches: [{ path: gpu.yaml }]
images:
  - name: facejury
    newName: facejury # the image in your registry
    newTag: gpu
