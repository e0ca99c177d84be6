# From the repository's root: docker build -f docker/Dockerfile --build-arg VARIANT=cuda13 .
ARG VARIANT=cpu

# Ubuntu 24.04's own Python is too old. This one needs only libraries that Ubuntu has too.
FROM python:3.14-slim-bookworm AS python

# Each CUDA base is the version that its wheel was built against. A newer one would only raise the
# lowest driver that works. `make runtime` rewrites these lines.
FROM ubuntu:24.04 AS cpu
ENV ORTSITE_RUNTIME=onnxruntime==1.32.0

FROM nvidia/cuda:12.8.1-cudnn-runtime-ubuntu24.04 AS cuda12
ENV ORTSITE_RUNTIME=onnxruntime-gpu==1.26.0

FROM nvidia/cuda:13.0.3-cudnn-runtime-ubuntu24.04 AS cuda13
ENV ORTSITE_RUNTIME=onnxruntime-gpu==1.32.0

# hadolint ignore=DL3006
FROM ${VARIANT} AS base
# ONNX's StringNormalizer needs en_US.UTF-8. Ubuntu drops superseded packages, so none is pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates curl libexpat1 libffi8 libreadline8t64 libsqlite3-0 locales tzdata \
    && locale-gen en_US.UTF-8 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=python /usr/local /usr/local
RUN ldconfig

FROM base AS build
# The compiler is for the dependencies that have no wheel, such as gunicorn's parser.
# hadolint ignore=DL3008
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        g++ \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY requirements.txt docker/install.sh ./
RUN ./install.sh /opt/ortsite "$ORTSITE_RUNTIME"
COPY LICENSE README.md pyproject.toml ./
COPY ortsite ortsite
COPY inference inference
COPY models_app models_app
RUN /opt/ortsite/bin/pip install --no-cache-dir --no-deps .

FROM base
COPY --from=build /opt/ortsite /opt/ortsite
COPY docker/entrypoint.sh /usr/local/bin/
RUN install --directory --owner 1000 --group 1000 /app/data /app/models
ENV PATH=/opt/ortsite/bin:$PATH \
    LANG=en_US.UTF-8 \
    HOME=/app/data \
    ONNX_SERVER_DATA_DIR=/app/data \
    ONNX_SERVER_CONFIG_PRIORITY=env
USER 1000:1000
WORKDIR /app
VOLUME /app/data
EXPOSE 80 443 6432 8001
HEALTHCHECK --start-period=10m CMD ["entrypoint.sh", "health"]
ENTRYPOINT ["entrypoint.sh"]
