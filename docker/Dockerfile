# From the repository's root: docker build -f docker/Dockerfile [--build-arg CUDA=1] .
FROM python:3.12-slim-bookworm

# ONNX's StringNormalizer needs en_US.UTF-8.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends locales \
    && localedef -i en_US -f UTF-8 en_US.UTF-8 \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY requirements.txt .
ARG CUDA=
RUN pip install --no-cache-dir --requirement requirements.txt ${CUDA:+"onnxruntime-gpu[cuda,cudnn]"}
COPY pyproject.toml README.md ./
COPY ortsite ortsite
COPY inference inference
COPY models_app models_app
RUN pip install --no-cache-dir --no-deps . \
    && useradd --uid 1000 ortsite \
    && install --directory --owner ortsite /app/data /app/models /app/logs

USER ortsite
WORKDIR /app
ENV ONNX_SERVER_BIND=0.0.0.0 ONNX_SERVER_DATA_DIR=/app/data ONNX_SERVER_MODEL_DIR=/app/models
VOLUME /app/data
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["ortsite"]
CMD ["serve"]
