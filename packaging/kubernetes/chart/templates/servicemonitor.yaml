{{- if .Values.serviceMonitor.enabled }}
{{- if not .Values.monitor.enabled }}
{{- fail "serviceMonitor.enabled needs monitor.enabled" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "gputare.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "gputare.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval | quote }}
      # The labels pod, namespace and container say who uses a GPU, so the monitor's own must not replace them.
      honorLabels: true
      relabelings:
        - {action: labeldrop, regex: pod|namespace|container}
        # The alerts and the dashboard go by these two.
        - {action: replace, targetLabel: job, replacement: gputare}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name]}
{{- end }}
