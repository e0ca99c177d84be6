apiVersion: v1
kind: Service
metadata:
  name: ortsite
spec:
  ports:
    - { name: http, port: 80, targetPort: http }
    - { name: tcp, port: 6432, targetPort: tcp }
    - { name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c }
