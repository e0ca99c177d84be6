apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: ortsite
spec:
  # A busy GPU hardly shows in the CPU's load. This is the mean number of requests that wait in a
  # pod: the rate of ortsite_queue_seconds_total, through prometheus-adapter.
  metrics:
    - type: Pods
      pods:
        metric: { name: ortsite_queue }
        target: { type: AverageValue, averageValue: "2" }
