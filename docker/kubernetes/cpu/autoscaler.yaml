apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: ortsite
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: ortsite }
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 70 }
