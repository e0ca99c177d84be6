apiVersion: apps/v1
kind: Deployment
metadata:
  name: ortsite
spec:
  # A cluster seldom has a spare GPU for one more pod.
  strategy:
    rollingUpdate: { maxUnavailable: 1, maxSurge: 0 }
  template:
    spec:
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: ortsite
          resources:
            requests: { cpu: "4", memory: 16Gi }
            limits: { cpu: "4", memory: 16Gi, nvidia.com/gpu: "1" }
