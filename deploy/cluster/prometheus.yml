global:
  scrape_interval: 5s
  evaluation_interval: 15s

# Alerts show at /alerts. To have them sent, name an Alertmanager under `alerting`.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: simgpu
    static_configs:
      - targets:
          - node-0.nodes:9400
          - node-1.nodes:9400
          - node-2.nodes:9400

  - job_name: proxy
    static_configs:
      - targets: [proxy:9400]
