apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: facefit-s3
spec:
  serviceName: facefit-s3
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: facefit-s3
  template:
    metadata:
      labels:
        app.kubernetes.io/name: facefit-s3
        sidecar.istio.io/inject: "false"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: seaweedfs
          image: chrislusf/seaweedfs:4.18
          command: [weed, server]
          args:
            - -dir=/data
            # The master, volume and filer ports check no credentials, so they stay inside the pod.
            - -ip=127.0.0.1
            - -ip.bind=127.0.0.1
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port=8333
            - -s3.port.iceberg=0
            - -master.telemetry=false
            - -master.volumeSizeLimitMB=1024
            - -volume.max=0
          # Key by key: without them SeaweedFS would let anyone in, so the pod must not start.
          env:
            - name: AWS_ACCESS_KEY_ID
              valueFrom:
                secretKeyRef: {name: facefit-s3, key: AWS_ACCESS_KEY_ID}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: facefit-s3, key: AWS_SECRET_ACCESS_KEY}
          workingDir: /data
          ports:
            - name: http
              containerPort: 8333
          # The store has started once its bucket exists. `weed shell` is content if it already does.
          startupProbe:
            exec:
              command:
                - sh
                - -c
                - >-
                  printf 's3.bucket.create -name facefit\ns3.bucket.list\n'
                  | timeout 20 weed shell -master=127.0.0.1:9333 | grep -q 'facefit.*size'
            periodSeconds: 5
            timeoutSeconds: 25
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 200Gi}
