# facefit never calls Kubernetes. These rights are for what Kubeflow puts around each step: Argo's
# executor, and the KFP driver and launcher.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: facefit-pipeline
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: facefit-pipeline
rules:
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
  - apiGroups: [argoproj.io]
    resources: [workflows, workflowtasksets]
    verbs: [get, list, watch]
  - apiGroups: [argoproj.io]
    resources: [workflowtasksets/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods, configmaps]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [mlpipeline-minio-artifact]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: facefit-pipeline
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: facefit-pipeline
subjects:
  - kind: ServiceAccount
    name: facefit-pipeline
