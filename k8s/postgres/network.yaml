apiVersion: v1
kind: Service
metadata:
  name: facefit-postgres
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: facefit-postgres
  ports:
    - name: postgres
      port: 5432
      targetPort: postgres
---
# Only pods of this namespace may reach the database.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: facefit-postgres
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: facefit-postgres
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
      ports:
        - port: 5432
