# The cpu target: kubectl apply -k docker/kubernetes/cpu
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
components: [../autoscaling] # add `../tls` to encrypt
images:
  - name: facejury
    newName: facejury # the image in your registry
    newTag: cpu
patches:
  - target: { kind: ScaledObject }
    patch: | # one model runs every stage, so its queue time is longer
      - { op: replace, path: /spec/triggers/0/metadata/threshold, value: "5000" }
