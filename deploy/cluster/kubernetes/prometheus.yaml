# It has no login, so no pod may reach it: kubectl -n simgpu port-forward service/prometheus 9090
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: prometheus
spec:
  serviceName: prometheus
  selector:
    matchLabels: { app: prometheus }
  template:
    metadata:
      labels: { app: prometheus }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: prometheus
          image: prom/prometheus:v2.53.3
          ports:
            - { name: web, containerPort: 9090 }
          readinessProbe:
            httpGet: { port: web, path: /-/ready }
          livenessProbe:
            httpGet: { port: web, path: /-/healthy }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { cpu: "1", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/prometheus }
            - { name: metrics, mountPath: /prometheus }
      volumes:
        - { name: settings, configMap: { name: prometheus } }
  volumeClaimTemplates:
    - metadata:
        name: metrics
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: prometheus
spec:
  clusterIP: None
  selector: { app: prometheus }
  ports:
    - { name: web, port: 9090 }
