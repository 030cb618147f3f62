# MLflow with its own PostgreSQL and S3 store. Create the Secrets first: see docs/cluster.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# Where the pipeline's pods run: `kubeflow`, or your profile's namespace on multi-user Kubeflow.
namespace: kubeflow

images:
  - name: facefit
    newName: registry.example.com/facefit
    newTag: 0.1.0

resources:
  - mlflow
  - pipeline
  - postgres
  - s3

configMapGenerator:
  - name: facefit-mlflow
    literals:
      - ARTIFACTS=s3://facefit/mlflow
      - AWS_ENDPOINT_URL=http://facefit-s3:8333
      - AWS_DEFAULT_REGION=us-east-1

labels:
  - pairs:
      app.kubernetes.io/part-of: facefit
