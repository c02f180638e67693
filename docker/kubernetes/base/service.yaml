apiVersion: v1
kind: Service
metadata:
  name: facejury
spec:
  clusterIP: None # gRPC holds one connection open, so clients need every pod's address to balance their requests
  selector: { app: facejury }
  ports:
    - { name: grpc, port: 8001, targetPort: grpc, appProtocol: grpc }
    - { name: metrics, port: 8002, targetPort: metrics }
