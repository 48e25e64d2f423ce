apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: node
spec:
  # Each has a line in haproxy.cfg and in prometheus.yml.
  replicas: 3
  serviceName: nodes
  podManagementPolicy: Parallel
  # The proxy finds a new node before the next one stops.
  minReadySeconds: 10
  selector:
    matchLabels: { app: node }
  template:
    metadata:
      labels: { app: node }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than drain_notice and drain_deadline together.
      terminationGracePeriodSeconds: 135
      nodeSelector: { kubernetes.io/arch: amd64 }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: node }
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: simgpud
          image: simgpu-server
          command: [simgpud]
          env:
            - { name: SIMGPUD_CONFIG, value: /etc/simgpu/simgpud.toml }
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: metrics, containerPort: 9400 }
          readinessProbe:
            httpGet: { port: metrics, path: /ready }
            periodSeconds: 5
            timeoutSeconds: 5
          # /ready fails during a drain, and this does not.
          livenessProbe:
            httpGet: { port: metrics, path: /metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          # The daemon takes its workers and its memory budget from the limits.
          resources:
            limits: { cpu: "2", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/simgpu }
            - { name: tokens, mountPath: /var/lib/simgpu/tokens }
            - { name: database, mountPath: /var/lib/simgpu/database }
            - { name: cache, mountPath: /var/cache/simgpu }
      volumes:
        - { name: settings, configMap: { name: nodes } }
        - { name: tokens, secret: { secretName: tokens } }
        - { name: database, secret: { secretName: database } }
        - { name: cache, emptyDir: { sizeLimit: 2Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: nodes
spec:
  clusterIP: None
  # A draining node's sessions must still find it.
  publishNotReadyAddresses: true
  selector: { app: node }
  ports:
    - { name: grpc, port: 50051 }
    - { name: metrics, port: 9400 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: node
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: node }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: node
spec:
  podSelector:
    matchLabels: { app: node }
  ingress:
    - from: [{ podSelector: { matchLabels: { app: proxy } } }]
    - from: [{ podSelector: { matchLabels: { app: prometheus } } }]
      ports: [{ port: 9400 }]
