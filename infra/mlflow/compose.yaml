# infra/mlflow/make-secrets.sh ~/gradetune-secrets ADDRESS
# docker compose -f infra/mlflow/compose.yaml --env-file ~/gradetune-secrets/server.env up --build --wait
#
# MLflow with a login, its runs and registry in PostgreSQL, and its artifacts in an S3-compatible server.
name: gradetune

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local} # this driver rotates its logs

services:
  postgres:
    <<: *service
    image: postgres:15
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?give --env-file the server.env of make-secrets.sh}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      # Checked over TCP, since the temporary server that the image runs at its first start has no TCP port.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
      start_period: 1m

  s3:
    <<: *service
    image: chrislusf/seaweedfs:4.18
    user: seaweed
    init: true
    stop_grace_period: 1m # SeaweedFS can take 30 s to stop
    working_dir: /data
    entrypoint: [sh, /start-s3.sh]
    environment:
      LISTEN_ADDRESS: 0.0.0.0 # within the container
      S3_PORT: ${S3_PORT:?}
      S3_ARTIFACTS_SECRET: ${S3_ARTIFACTS_SECRET:?}
      S3_STUDIES_SECRET: ${S3_STUDIES_SECRET:?}
    ports: ["${SERVER_ADDRESS:?}:${S3_PORT:?}:${S3_PORT:?}"]
    volumes: ["s3:/data", "./start-s3.sh:/start-s3.sh:ro"]
    healthcheck:
      test: [CMD, test, -e, ready]
      interval: 5s
      start_period: 2m

  mlflow:
    <<: *service
    build: {context: ../.., dockerfile: infra/mlflow/Dockerfile}
    environment:
      LISTEN_ADDRESS: 0.0.0.0
      SERVER_ADDRESS: ${SERVER_ADDRESS:?}
      MLFLOW_PORT: ${MLFLOW_PORT:?}
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_AUTH_ADMIN_PASSWORD:?}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_FLASK_SERVER_SECRET_KEY:?}
      PGHOST: postgres
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
      MLFLOW_S3_ENDPOINT_URL: http://s3:${S3_PORT:?}
      S3_ARTIFACTS_SECRET: ${S3_ARTIFACTS_SECRET:?}
    ports: ["${SERVER_ADDRESS:?}:${MLFLOW_PORT:?}:${MLFLOW_PORT:?}"]
    networks: [default, database]
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:${MLFLOW_PORT:?}/health')"]
      interval: 10s
      start_period: 2m

networks:
  database: {internal: true}

volumes:
  postgres:
  s3:
