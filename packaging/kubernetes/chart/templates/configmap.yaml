apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gputare.metadata" . | nindent 2 }}
data:
  config.toml: {{ toJson .Values.config }}
