# Encrypts gRPC with the Secret `facejury-tls`, which `kubectl create secret tls` or cert-manager creates.
# To require client certificates, add their CA to the Secret, and the argument --tls-client-ca=/etc/facejury/tls/ca.crt.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: Deployment, name: facejury }
    patch: |
      - { op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-cert=/etc/facejury/tls/tls.crt }
      - { op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-key=/etc/facejury/tls/tls.key }
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: { name: tls, mountPath: /etc/facejury/tls, readOnly: true }
      - op: add
        path: /spec/template/spec/volumes/-
        value: { name: tls, secret: { secretName: facejury-tls, defaultMode: 288 } } # 0440, for the fsGroup
