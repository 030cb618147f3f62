#!/bin/sh
# Print the Secrets of the bundled database and store, with new random passwords:
#
#     k8s/secrets.sh | kubectl create --namespace kubeflow -f -
#
# Use `create`, not `apply`: it refuses to replace passwords that the database already has.
set -eu

random() { od -An -N"$1" -tx1 /dev/urandom | tr -d ' \n'; }

secret() {
    printf -- '---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: %s\nstringData:\n' "$1"
    shift
    printf '  %s: "%s"\n' "$@"
}

mlflow=$(random 24)
optuna=$(random 24)
secret facefit-s3 AWS_ACCESS_KEY_ID "$(random 10)" AWS_SECRET_ACCESS_KEY "$(random 24)"
secret facefit-postgres POSTGRES_PASSWORD "$(random 24)" MLFLOW_PASSWORD "$mlflow" OPTUNA_PASSWORD "$optuna"
secret facefit-mlflow-database \
    MLFLOW_BACKEND_STORE_URI "postgresql+psycopg2://mlflow:$mlflow@facefit-postgres:5432/mlflow"
secret facefit-optuna FACEFIT_OPTUNA_STORAGE "postgresql+psycopg2://optuna:$optuna@facefit-postgres:5432/optuna"
