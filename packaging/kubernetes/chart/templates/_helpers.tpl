{{- define "gputare.name" -}}
{{ contains "gputare" .Release.Name | ternary .Release.Name (printf "%s-gputare" .Release.Name) }}
{{- end }}

{{- define "gputare.selector" -}}
app.kubernetes.io/name: gputare
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gputare.labels" -}}
{{ include "gputare.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "gputare.metadata" -}}
name: {{ include "gputare.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "gputare.labels" . | nindent 2 }}
{{- end }}

{{/* What the two containers have in common. */}}
{{- define "gputare.container" -}}
{{- $repository := required "set image.repository to your build of packaging/kubernetes/Containerfile" .Values.image.repository -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
env:
  {{- if eq .Values.vendor "nvidia" }}
  # The toolkit then adds every GPU and NVML, and the scheduler counts no GPU as taken.
  - {name: NVIDIA_VISIBLE_DEVICES, value: all}
  - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
  {{- else }}
  - {name: GPUTARE_SYSFS, value: /host/sys}
  - {name: GPUTARE_DEVFS, value: /host/dev}
  {{- end }}
  {{- with .Values.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
