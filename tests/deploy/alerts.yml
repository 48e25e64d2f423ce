# For `promtool test rules`. A series has one value a minute.
rule_files: [../../deploy/cluster/alerts.yml]

tests:
  - input_series:
      - { series: 'up{job="proxy"}', values: 1 0 0 1 1 1 1 }
      - { series: 'haproxy_backend_active_servers{proxy="nodes"}', values: 3 3 3 1 0 0 3 }
    alert_rule_test:
      - { alertname: SimgpuUnreachable, eval_time: 1m }
      - alertname: SimgpuUnreachable
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: proxy }
            exp_annotations: &unreachable
              summary: No client can open a session. The proxy is down, or no node is ready.
      - { alertname: SimgpuUnreachable, eval_time: 4m }
      - alertname: SimgpuUnreachable
        eval_time: 5m
        exp_alerts:
          - { exp_labels: { severity: critical, proxy: nodes }, exp_annotations: *unreachable }

  - input_series:
      - { series: 'up{job="simgpu", instance="restarted"}', values: 1 0 1 0 }
      - { series: 'up{job="simgpu", instance="dead"}', values: 1 0 0 0 }
    alert_rule_test:
      - { alertname: SimgpuNodeDown, eval_time: 2m }
      - alertname: SimgpuNodeDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, job: simgpu, instance: dead }
            exp_annotations: { summary: dead does not answer. }

  - interval: 15s
    input_series:
      - { series: 'simgpu_job_database_failures_total{instance="once"}', values: 0x4 1x20 }
      - { series: 'simgpu_job_database_failures_total{instance="always"}', values: 0+3x24 }
    alert_rule_test:
      - { alertname: SimgpuJobDatabaseFailing, eval_time: 2m }
      - alertname: SimgpuJobDatabaseFailing
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, instance: always }
            exp_annotations: { summary: always cannot use the job database. Its log says why. }

  - input_series:
      - { series: 'simgpu_jobs{state="queued", tenant="ci"}', values: 9x40 }
      - { series: 'simgpu_jobs{state="running", tenant="class-a"}', values: 2x20 stale }
    alert_rule_test:
      - { alertname: SimgpuJobsStuck, eval_time: 35m }
      - alertname: SimgpuJobsStuck
        eval_time: 36m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Jobs are queued, and none runs." }

  - input_series:
      - { series: 'simgpu_host_memory_used_bytes{instance="a"}', values: 89x9 95x9 }
      - { series: 'simgpu_host_memory_budget_bytes{instance="a"}', values: 100x19 }
    alert_rule_test:
      - { alertname: SimgpuMemoryNearlyFull, eval_time: 14m }
      - alertname: SimgpuMemoryNearlyFull
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: a has used 95% of its memory budget. }

  - input_series:
      - { series: 'simgpu_longest_wait_seconds{instance="a"}', values: 0+60x11 }
    alert_rule_test:
      - { alertname: SimgpuLongWait, eval_time: 10m }
      - alertname: SimgpuLongWait
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: A session has waited over ten minutes for devices on a. }

  - input_series:
      - { series: 'simgpu_sessions_failed_total{instance="a", error="cudaErrorUnknown"}', values: 1x9 2+1x9 }
    alert_rule_test:
      - { alertname: SimgpuSessionsFailing, eval_time: 12m }
      - alertname: SimgpuSessionsFailing
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: a keeps ending sessions with errors. }

  - input_series:
      - { series: 'simgpu_refusals_total{reason="unauthenticated"}', values: 0+10x14 200+120x15 }
      - { series: 'simgpu_refusals_total{reason="device_memory"}', values: 0+600x30 }
    alert_rule_test:
      - { alertname: SimgpuTokensRefused, eval_time: 14m }
      - alertname: SimgpuTokensRefused
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: More than one call a second has no valid token. }
