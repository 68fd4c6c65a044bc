#!/bin/sh
# Runs MLflow with a login, on PostgreSQL and S3. Clients send artifacts through it, and need no S3 key.
set -eu
: "${PGHOST:?}" "${POSTGRES_PASSWORD:?}" "${MLFLOW_S3_ENDPOINT_URL:?}" "${S3_ARTIFACTS_SECRET:?}"
: "${SERVER_ADDRESS:?}" "${MLFLOW_PORT:?}" "${MLFLOW_AUTH_ADMIN_PASSWORD:?}" "${MLFLOW_FLASK_SERVER_SECRET_KEY:?}"

# No password is in a URI or an argument, where logs and `ps` would show it.
export PGUSER=mlflow PGDATABASE=mlflow PGPASSWORD="$POSTGRES_PASSWORD"
export AWS_ACCESS_KEY_ID=artifacts AWS_SECRET_ACCESS_KEY="$S3_ARTIFACTS_SECRET"
export AWS_DEFAULT_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true
MLFLOW_AUTH_CONFIG_PATH="$(dirname "$0")/auth.ini"
export MLFLOW_AUTH_CONFIG_PATH

# Turn off what would call out: telemetry, the price list of hosted models, their gateway, and its jobs.
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI=
export MLFLOW_ENABLE_AI_GATEWAY=false MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false

exec mlflow server \
    --app-name=basic-auth \
    --host="${LISTEN_ADDRESS:-127.0.0.1}" \
    --port="$MLFLOW_PORT" \
    --allowed-hosts="$SERVER_ADDRESS:$MLFLOW_PORT,localhost:*,127.0.0.1:*" \
    --cors-allowed-origins="http://$SERVER_ADDRESS:$MLFLOW_PORT" \
    --backend-store-uri=postgresql+psycopg2:// \
    --artifacts-destination=s3://artifacts \
    "$@"
