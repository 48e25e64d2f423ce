# The cluster of compose.yaml, for Kubernetes. From the repository's root:
#
#   deploy/simgpu-secrets deploy/cluster/secrets tls database tokens
#   kubectl apply -k deploy/cluster
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: simgpu

resources:
  - kubernetes/namespace.yaml
  - kubernetes/nodes.yaml
  - kubernetes/postgres.yaml
  - kubernetes/prometheus.yaml
  - kubernetes/proxy.yaml

images:
  # Where you have pushed the server's image.
  - { name: simgpu-server, newName: simgpu-server, newTag: 0.1.0 }

# A change to one of these renames it, which restarts the pods that read it.
configMapGenerator:
  - { name: nodes, files: [simgpud.toml] }
  - { name: proxy, files: [haproxy.cfg] }
  - { name: prometheus, files: [prometheus.yml, alerts.yml] }

secretGenerator:
  - { name: tls, type: kubernetes.io/tls, files: [secrets/tls/tls.crt, secrets/tls/tls.key] }
  - { name: database, files: [secrets/database/password] }
  # Nodes follow this one as they run.
  - { name: tokens, files: [secrets/tokens/tokens.toml], options: { disableNameSuffixHash: true } }
