{{- if .Values.monitor.enabled }}
# It has no address of its own, since each node's monitor must be scraped by itself.
apiVersion: v1
kind: Service
metadata:
  {{- include "gputare.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "gputare.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.monitor.port | int }}, targetPort: metrics}
{{- end }}
