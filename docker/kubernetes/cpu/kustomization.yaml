# See docs/scaling.md. It needs the secret `ortsite`, and your image's name below.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, autoscaler.yaml, disruption-budget.yaml]
labels:
  - pairs: { app.kubernetes.io/name: ortsite }
    includeSelectors: true
images:
  - { name: ortsite, newName: ortsite, newTag: cpu }
