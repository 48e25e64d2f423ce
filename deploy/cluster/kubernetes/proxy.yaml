apiVersion: apps/v1
kind: Deployment
metadata:
  name: proxy
spec:
  replicas: 2
  selector:
    matchLabels: { app: proxy }
  template:
    metadata:
      labels: { app: proxy }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Sessions that are still here by then resume through the other proxy.
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        runAsUser: 99
        runAsGroup: 99
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: haproxy
          image: haproxy:3.0
          env:
            - name: NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            # HAProxy's resolver has no search list.
            - { name: DOMAIN, value: .$(NAMESPACE).svc.cluster.local }
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: metrics, containerPort: 9400 }
          readinessProbe:
            httpGet: { port: metrics, path: /ready }
            initialDelaySeconds: 2
            periodSeconds: 5
          livenessProbe:
            httpGet: { port: metrics, path: /ready }
            timeoutSeconds: 5
          lifecycle:
            # It goes on listening until the service has forgotten it.
            preStop: { exec: { command: [sleep, "5"] } }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { cpu: "2", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /usr/local/etc/haproxy }
            - { name: tls, mountPath: /etc/simgpu/tls }
      volumes:
        - { name: settings, configMap: { name: proxy } }
        - { name: tls, secret: { secretName: tls } }
---
# What clients connect to. For those outside the cluster, give it the type LoadBalancer.
apiVersion: v1
kind: Service
metadata:
  name: server
spec:
  selector: { app: proxy }
  ports:
    - { name: grpc, port: 50051 }
---
apiVersion: v1
kind: Service
metadata:
  name: proxy
spec:
  selector: { app: proxy }
  ports:
    - { name: metrics, port: 9400 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: proxy
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: proxy }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: proxy
spec:
  podSelector:
    matchLabels: { app: proxy }
  ingress:
    - ports: [{ port: 50051 }]
    - from: [{ podSelector: { matchLabels: { app: prometheus } } }]
      ports: [{ port: 9400 }]
