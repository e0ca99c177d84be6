# Laid over compose.yaml, this gives ortsite the host's NVIDIA GPUs.
services:
  ortsite:
    image: ortsite:${ORTSITE_VARIANT:-cuda13}
    build:
      args: { VARIANT: "${ORTSITE_VARIANT:-cuda13}" }
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu] }
