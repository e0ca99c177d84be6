apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ortsite
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: ortsite }
