apiVersion: v1
kind: Service
metadata:
  name: facefit-s3
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: facefit-s3
  ports:
    - name: http
      port: 8333
      targetPort: http
---
# Only pods of this namespace may reach the store, and only on the port that checks signatures.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: facefit-s3
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: facefit-s3
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
      ports:
        - port: 8333
