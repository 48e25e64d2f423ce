groups:
  - name: simgpu
    rules:
      - alert: SimgpuUnreachable
        expr: up{job="proxy"} == 0 or haproxy_backend_active_servers{proxy="nodes"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No client can open a session. The proxy is down, or no node is ready.

      - alert: SimgpuNodeDown
        expr: up{job="simgpu"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: SimgpuJobDatabaseFailing
        expr: rate(simgpu_job_database_failures_total[1m]) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use the job database. Its log says why."

      - alert: SimgpuJobsStuck
        expr: sum(simgpu_jobs{state="queued"}) > 0 unless sum(simgpu_jobs{state="running"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Jobs are queued, and none runs.

      - alert: SimgpuMemoryNearlyFull
        expr: simgpu_host_memory_used_bytes / simgpu_host_memory_budget_bytes > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has used {{ $value | humanizePercentage }} of its memory budget."

      - alert: SimgpuLongWait
        expr: simgpu_longest_wait_seconds > 600
        labels: { severity: warning }
        annotations:
          summary: A session has waited over ten minutes for devices on {{ $labels.instance }}.

      - alert: SimgpuSessionsFailing
        expr: sum by (instance) (increase(simgpu_sessions_failed_total[10m])) > 5
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps ending sessions with errors."

      - alert: SimgpuTokensRefused
        expr: sum(rate(simgpu_refusals_total{reason="unauthenticated"}[5m])) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: More than one call a second has no valid token.
