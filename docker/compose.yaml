# nginx, ortsite and Postgres. See docs/deploying.md.
name: ortsite

services:
  nginx:
    image: nginx:1.28
    ports: ["${ORTSITE_LISTEN:-127.0.0.1:8080}:8080"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on:
      ortsite: { condition: service_healthy, restart: true }
    restart: unless-stopped

  ortsite:
    build: { context: .., dockerfile: docker/Dockerfile }
    environment:
      DATABASE_URL: postgres://ortsite@postgres/ortsite
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
      ONNX_SERVER_ALLOWED_HOSTS: ${ONNX_SERVER_ALLOWED_HOSTS:-}
      # Its port is not published, so only nginx reaches it.
      ONNX_SERVER_TRUSTED_PROXY: "*"
    volumes: ["data:/app/data"]
    depends_on:
      postgres: { condition: service_healthy }
    stop_grace_period: 70s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: ortsite
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "ortsite"]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  data:
  postgres:
