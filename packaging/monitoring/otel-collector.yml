# An OpenTelemetry Collector on each node: it scrapes gputare monitor, and sends the metrics on by OTLP.
# The jobs' attributes are on the metrics already, so it needs no Slurm processor.
#
#   OTEL_EXPORTER_OTLP_ENDPOINT=URL otelcol-contrib --config otel-collector.yml

receivers:
  prometheus:
    config:
      scrape_configs:
        - job_name: gputare
          scrape_interval: 15s
          static_configs:
            - targets: ["127.0.0.1:9400"]

processors:
  # Every node's target is 127.0.0.1, so the host's name must come from here.
  resourcedetection:
    detectors: [env, system]
    system:
      hostname_sources: [os]
  resource:
    attributes:
      - key: service.instance.id
        from_attribute: host.name
        action: upsert
  batch: {}

exporters:
  otlphttp:
    endpoint: ${env:OTEL_EXPORTER_OTLP_ENDPOINT}

service:
  pipelines:
    metrics:
      receivers: [prometheus]
      processors: [resourcedetection, resource, batch]
      exporters: [otlphttp]
