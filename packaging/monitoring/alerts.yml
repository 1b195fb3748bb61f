# Prometheus alert rules for gputare monitor. GputareMonitorDown expects the scrape job to be named gputare.
groups:
  - name: gputare
    rules:
      - alert: GputareMonitorDown
        expr: up{job="gputare"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "gputare monitor on {{ $labels.instance }} does not answer"

      # A text file outlives a monitor that was killed.
      - alert: GputareMetricsOld
        expr: time() - gputare_refresh_timestamp_seconds > 300 + 2 * gputare_refresh_interval_seconds
        labels: {severity: warning}
        annotations:
          summary: "The GPU metrics of {{ $labels.instance }} are no longer refreshed"

      - alert: GputareAgentFailing
        expr: >-
          increase(gputare_agent_restarts_total[30m]) > 2
          or max_over_time(gputare_agent_up[5m]) == 0
        labels: {severity: warning}
        annotations:
          summary: "The process that reads the GPUs of {{ $labels.instance }} keeps dying, or is stuck"

      - alert: GpuDriverBroken
        expr: gputare_driver_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.vendor }} driver of {{ $labels.instance }} cannot be opened"

      - alert: GpuDown
        expr: gputare_gpu_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is lost, or its driver hangs"

      # Xids that a program causes are left out.
      - alert: GpuXid
        expr: time() - gputare_gpu_xid_timestamp_seconds{cause="gpu"} < 900
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} had Xid {{ $labels.xid }}"

      - alert: GpuUncorrectedErrors
        expr: gputare_gpu_uncorrected_errors_total > 0
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} has had uncorrected memory errors since the driver was loaded"

      - alert: GpuMemoryRepairFailed
        expr: gputare_gpu_remap_failed == 1 or gputare_gpu_retirement_failed == 1
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} could not set bad memory aside, and needs replacing"

      - alert: GpuNeedsReset
        expr: >-
          gputare_gpu_remap_pending == 1
          or gputare_gpu_retirement_pending == 1
          or gputare_gpu_recovery_needed == 1
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} waits for a reset"

      # The power cap is how a busy GPU is meant to run, and is no fault.
      - alert: GpuSlowedByHeatOrBrake
        expr: avg_over_time(gputare_gpu_throttled{reason=~".*-thermal|power-brake"}[10m]) > 0.2
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is slowed down ({{ $labels.reason }})"

      # A link may narrow at idle.
      - alert: GpuPcieNarrow
        expr: gputare_gpu_pcie_lanes < gputare_gpu_pcie_top_lanes and gputare_gpu_busy_ratio > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is busy on fewer PCIe lanes than it has"

      # It needs a monitor that sees the host's processes. A Grace host keeps pages in its GPUs, and that is no leak.
      - alert: GpuMemoryLeaked
        expr: >-
          gputare_gpu_memory_used_bytes > 2^30
          and gputare_gpu_processes == 0
          and gputare_gpu_unlisted_memory_bytes > 2^30
          unless gputare_gpu_shares_host_memory == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} has memory in use, and no process"

      - alert: GpuAllocatedButIdle
        expr: >-
          gputare_gpu_job_allocated == 1
          and on (instance, uuid) max_over_time(gputare_gpu_busy_ratio[10m]) < 0.01
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Job {{ $labels.job_id }} of {{ $labels.username }} has left GPU {{ $labels.gpu }} of {{ $labels.instance }} idle for an hour"

      # With no waiter, a forgotten hold stays, and so do its settings.
      - alert: GpuHeldButIdle
        expr: gputare_gpu_hold_age_seconds and gputare_gpu_hold_idle_seconds >= 3600
        labels: {severity: warning}
        annotations:
          summary: "The gputare {{ $labels.kind }} of {{ $labels.username }} has held GPU {{ $labels.gpu }} of {{ $labels.instance }} for {{ $value | humanizeDuration }}, and has not used it for an hour"
