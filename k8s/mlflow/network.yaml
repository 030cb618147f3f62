apiVersion: v1
kind: Service
metadata:
  name: facefit-mlflow
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: facefit-mlflow
  ports:
    - name: http
      port: 5000
      targetPort: http
---
# MLflow asks for no password, so only pods of this namespace may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: facefit-mlflow
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: facefit-mlflow
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
      ports:
        - port: 5000
