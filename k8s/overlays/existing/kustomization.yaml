# MLflow on a bucket and a database that you already have. Create the Secrets first: see docs/cluster.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# Where the pipeline's pods run: `kubeflow`, or your profile's namespace on multi-user Kubeflow.
namespace: kubeflow

images:
  - name: facefit
    newName: registry.example.com/facefit
    newTag: 0.1.0

resources:
  - ../../mlflow
  - ../../pipeline

configMapGenerator:
  - name: facefit-mlflow
    literals:
      # Capitals are not valid in a bucket's name, so this cannot reach a stranger's bucket unedited.
      - ARTIFACTS=s3://YOUR_BUCKET/facefit/mlflow
      - AWS_DEFAULT_REGION=us-east-1
      # For a store other than AWS:
      # - AWS_ENDPOINT_URL=https://s3.example.com

labels:
  - pairs:
      app.kubernetes.io/part-of: facefit
