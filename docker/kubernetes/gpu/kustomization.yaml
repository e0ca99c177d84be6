# The same, with one NVIDIA GPU a pod. Name your image here, and leave it be in ../cpu.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../cpu]
patches:
  - path: deployment.yaml
  - path: autoscaler.yaml
images:
  - { name: ortsite, newName: ortsite, newTag: cuda13 }
