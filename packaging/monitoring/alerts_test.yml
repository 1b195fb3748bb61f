# promtool test rules alerts_test.yml
rule_files: [alerts.yml]

tests:
  # A healthy node at its power cap, with a program's Xids and a link that narrows at idle. After ten minutes
  # everything goes wrong.
  - interval: 1m
    input_series:
      - series: 'up{instance="n1", job="gputare"}'
        values: 1x9 0x70
      - series: 'gputare_refresh_timestamp_seconds{instance="n1"}'
        values: 0+60x9 540x70
      - series: 'gputare_refresh_interval_seconds{instance="n1"}'
        values: 2x80
      - series: 'gputare_agent_restarts_total{instance="n1"}'
        values: 0x9 0+1x70
      - series: 'gputare_driver_up{instance="n1", vendor="nvidia"}'
        values: 1x9 0x70
      - series: 'gputare_gpu_up{instance="n1", gpu="0", uuid="GPU-0"}'
        values: 1x9 0x70
      - series: 'gputare_gpu_xid_timestamp_seconds{instance="n1", gpu="0", uuid="GPU-0", xid="79", cause="gpu"}'
        values: _x69 4100x10
      - series: 'gputare_gpu_xid_timestamp_seconds{instance="n1", gpu="0", uuid="GPU-0", xid="13", cause="program"}'
        values: 0+60x80
      - series: 'gputare_gpu_uncorrected_errors_total{instance="n1", gpu="0", uuid="GPU-0"}'
        values: 0x9 1x70
      - series: 'gputare_gpu_remap_failed{instance="n1", gpu="0", uuid="GPU-0"}'
        values: 0x9 1x70
      - series: 'gputare_gpu_remap_pending{instance="n1", gpu="0", uuid="GPU-0"}'
        values: 0x9 1x70
      - series: 'gputare_gpu_throttled{instance="n1", gpu="0", uuid="GPU-0", reason="hardware-thermal"}'
        values: 0x9 1x70
      - series: 'gputare_gpu_throttled{instance="n1", gpu="0", uuid="GPU-0", reason="power-cap"}'
        values: 1x80
      - series: 'gputare_gpu_pcie_lanes{instance="n1", gpu="0", uuid="GPU-0"}'
        values: 16x9 8x70
      - series: 'gputare_gpu_pcie_top_lanes{instance="n1", gpu="0", uuid="GPU-0"}'
        values: 16x80
      - series: 'gputare_gpu_busy_ratio{instance="n1", gpu="0", uuid="GPU-0"}'
        values: 1x80
      - series: 'gputare_gpu_job_allocated{instance="n1", gpu="0", uuid="GPU-0", job_id="7", username="ana"}'
        values: 1x80
      - series: 'gputare_gpu_pcie_lanes{instance="n1", gpu="1", uuid="GPU-1"}'
        values: 1x80
      - series: 'gputare_gpu_pcie_top_lanes{instance="n1", gpu="1", uuid="GPU-1"}'
        values: 16x80
      - series: 'gputare_gpu_busy_ratio{instance="n1", gpu="1", uuid="GPU-1"}'
        values: 0x80
      - series: 'gputare_gpu_job_allocated{instance="n1", gpu="1", uuid="GPU-1", job_id="8", username="bo"}'
        values: 1x80
      - series: 'gputare_gpu_memory_used_bytes{instance="n1", gpu="1", uuid="GPU-1"}'
        values: 0x9 4000000000x70
      - series: 'gputare_gpu_unlisted_memory_bytes{instance="n1", gpu="1", uuid="GPU-1"}'
        values: 0x9 4000000000x70
      - series: 'gputare_gpu_processes{instance="n1", gpu="1", uuid="GPU-1"}'
        values: 0x80
      - series: 'gputare_gpu_hold_age_seconds{instance="n1", gpu="0", uuid="GPU-0", username="ana", kind="run"}'
        values: 7200+60x80
      - series: 'gputare_gpu_hold_idle_seconds{instance="n1", gpu="0", uuid="GPU-0", username="ana", kind="run"}'
        values: 10x80
      - series: 'gputare_gpu_hold_age_seconds{instance="n1", gpu="1", uuid="GPU-1", username="bo", kind="start"}'
        values: 7200+60x80
      - series: 'gputare_gpu_hold_idle_seconds{instance="n1", gpu="1", uuid="GPU-1", username="bo", kind="start"}'
        values: 0+60x80
      # GPU 2 is beside a Grace CPU, which keeps its pages, and its thermal counter grows while it is cool.
      - series: 'gputare_gpu_memory_used_bytes{instance="n1", gpu="2", uuid="GPU-2"}'
        values: 4000000000x80
      - series: 'gputare_gpu_unlisted_memory_bytes{instance="n1", gpu="2", uuid="GPU-2"}'
        values: 4000000000x80
      - series: 'gputare_gpu_processes{instance="n1", gpu="2", uuid="GPU-2"}'
        values: 0x80
      - series: 'gputare_gpu_shares_host_memory{instance="n1", gpu="2", uuid="GPU-2"}'
        values: 1x80
      - series: 'gputare_gpu_thermal_seconds_total{instance="n1", gpu="2", uuid="GPU-2"}'
        values: 0+20x80
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname, gpu) (ALERTS{alertstate="firing"})
        eval_time: 75m
        exp_samples:
          - {labels: '{alertname="GputareMonitorDown"}', value: 1}
          - {labels: '{alertname="GputareMetricsOld"}', value: 1}
          - {labels: '{alertname="GputareAgentFailing"}', value: 1}
          - {labels: '{alertname="GpuDriverBroken"}', value: 1}
          - {labels: '{alertname="GpuDown", gpu="0"}', value: 1}
          - {labels: '{alertname="GpuXid", gpu="0"}', value: 1}
          - {labels: '{alertname="GpuUncorrectedErrors", gpu="0"}', value: 1}
          - {labels: '{alertname="GpuMemoryRepairFailed", gpu="0"}', value: 1}
          - {labels: '{alertname="GpuNeedsReset", gpu="0"}', value: 1}
          - {labels: '{alertname="GpuSlowedByHeatOrBrake", gpu="0"}', value: 1}
          - {labels: '{alertname="GpuPcieNarrow", gpu="0"}', value: 1}
          - {labels: '{alertname="GpuMemoryLeaked", gpu="1"}', value: 1}
          - {labels: '{alertname="GpuAllocatedButIdle", gpu="1"}', value: 1}
          - {labels: '{alertname="GpuHeldButIdle", gpu="1"}', value: 1}
    alert_rule_test:
      - alertname: GpuHeldButIdle
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, gpu: "1", uuid: GPU-1, kind: start, username: bo}
            exp_annotations:
              summary: The gputare start of bo has held GPU 1 of n1 for 3h 15m 0s, and has not used it for an hour
      - alertname: GpuAllocatedButIdle
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: info, instance: n1, gpu: "1", uuid: GPU-1, job_id: "8", username: bo}
            exp_annotations: {summary: Job 8 of bo has left GPU 1 of n1 idle for an hour}
