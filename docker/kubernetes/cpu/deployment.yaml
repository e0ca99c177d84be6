apiVersion: apps/v1
kind: Deployment
metadata:
  name: ortsite
spec:
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    spec:
      # The pause before stopping, then --request-timeout, and some to spare.
      terminationGracePeriodSeconds: 75
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: ortsite }
      containers:
        - name: ortsite
          image: ortsite
          envFrom:
            - secretRef: { name: ortsite }
          env:
            # Some container runtimes let only root listen on 80.
            - { name: ONNX_SERVER_HTTP_PORT, value: "8000" }
            - { name: ONNX_SERVER_GRPC_PORT, value: "8001" }
          ports:
            - { name: http, containerPort: 8000 }
            - { name: tcp, containerPort: 6432 }
            - { name: grpc, containerPort: 8001 }
          # The workers and the memory budget follow the limits.
          resources:
            # The disk has each served model twice: as it was stored, and optimised.
            requests: { cpu: "2", memory: 4Gi, ephemeral-storage: 10Gi }
            limits: { cpu: "2", memory: 4Gi }
          startupProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /v2/health/ready, port: http }
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /health, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # Requests go on coming until every proxy has heard that the pod is stopping.
            preStop:
              exec: { command: [sleep, "10"] }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /app/data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: data, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
