apiVersion: apps/v1
kind: Deployment
metadata:
  name: facefit-mlflow
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: facefit-mlflow
  template:
    metadata:
      labels:
        app.kubernetes.io/name: facefit-mlflow
        # Pipeline pods have no Istio sidecar, and a profile's policy would refuse them.
        sidecar.istio.io/inject: "false"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: mlflow
          # The pipeline's image has the PostgreSQL and S3 drivers, and the same MLflow as its clients.
          image: facefit
          command: [mlflow, server]
          args:
            - --host=0.0.0.0
            - --port=5000
            - --workers=2
            - --artifacts-destination=$(ARTIFACTS)
            # Any other Host gets 403, while /health still says 200. This list replaces MLflow's own,
            # so it repeats localhost for `kubectl port-forward`.
            - "--allowed-hosts=facefit-mlflow,facefit-mlflow:*,\
              facefit-mlflow.$(NAMESPACE):*,facefit-mlflow.$(NAMESPACE).svc:*,\
              facefit-mlflow.$(NAMESPACE).svc.cluster.local:*,localhost:*,127.0.0.1:*"
          envFrom:
            - configMapRef:
                name: facefit-mlflow
            - secretRef:
                name: facefit-mlflow-database
            - secretRef:
                name: facefit-s3
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION
              value: "false"
            - name: MLFLOW_DISABLE_TELEMETRY
              value: "true"
            - name: HOME
              value: /tmp
          workingDir: /tmp
          ports:
            - name: http
              containerPort: 5000
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {cpu: "2", memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            # Uploads pass through here on their way to the bucket.
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 10Gi}
