# nginx, ortsite and Postgres. See docs/deploying.md.
name: ortsite

services:
  nginx:
    image: nginx:1.28
    ports:
      - ${ORTSITE_HTTP:-127.0.0.1:8080}:80
      - ${ORTSITE_HTTPS:-127.0.0.1:8443}:443
      - ${ORTSITE_GRPC:-127.0.0.1:8081}:8081
      - ${ORTSITE_GRPC_TLS:-127.0.0.1:8444}:8444
    volumes:
      - ./nginx-main.conf:/etc/nginx/nginx.conf:ro
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - ./nginx-grpc.conf:/etc/nginx/conf.d/grpc.conf:ro
      - ./self-sign.sh:/docker-entrypoint.d/90-self-sign.sh:ro
      - ${ORTSITE_TLS_DIR:-tls}:/etc/nginx/tls
    networks:
      default:
        ipv4_address: ${ORTSITE_NETWORK:-172.30.80}.2
    depends_on:
      ortsite: { condition: service_healthy, restart: true }
    restart: unless-stopped

  ortsite:
    image: ortsite:cpu
    pull_policy: build
    build: { context: .., dockerfile: docker/Dockerfile }
    environment:
      DATABASE_URL: postgres://ortsite@postgres/ortsite
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
      ONNX_SERVER_TRUSTED_PROXY: ${ORTSITE_NETWORK:-172.30.80}.2
      ONNX_SERVER_GRPC_PORT: "8001"
      ONNX_SERVER_GRPC_TLS: "false"
    env_file:
      - { path: ortsite.env, required: false }
    volumes: ["data:/app/data"]
    depends_on:
      postgres: { condition: service_healthy }
    stop_grace_period: 70s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: ortsite
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "ortsite"]
      interval: 2s
      retries: 30
    restart: unless-stopped

# nginx has a fixed address, outside the range that is handed out, so that only it is trusted.
networks:
  default:
    ipam:
      config:
        - subnet: ${ORTSITE_NETWORK:-172.30.80}.0/24
          gateway: ${ORTSITE_NETWORK:-172.30.80}.1
          ip_range: ${ORTSITE_NETWORK:-172.30.80}.128/25

volumes:
  data:
  postgres:
  tls:
