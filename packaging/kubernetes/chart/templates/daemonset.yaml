{{- if not (or .Values.daemon.enabled .Values.monitor.enabled) }}
{{- fail "enable the daemon, the monitor or both" }}
{{- end }}
{{- $amd := eq .Values.vendor "amd" }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "gputare.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "gputare.selector" . | nindent 6 }}
  updateStrategy:
    {{- toYaml .Values.updateStrategy | nindent 4 }}
  template:
    metadata:
      labels:
        {{- include "gputare.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ sha256sum .Values.config | quote }}
    spec:
      # The drivers list only the processes of the caller's PID namespace, or list them by the host's PIDs.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The daemon puts every setting back before it ends, and may have to wait for a GPU that hangs.
      terminationGracePeriodSeconds: 60
      {{- if and (not $amd) .Values.runtimeClassName }}
      runtimeClassName: {{ .Values.runtimeClassName | quote }}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "affinity" "tolerations" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      securityContext:
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        {{- if .Values.daemon.enabled }}
        - name: daemon
          {{- include "gputare.container" . | nindent 10 }}
          command: [gputare, daemon, --group, {{ .Values.daemon.group | int | quote }}]
          securityContext:
            # Without SYS_ADMIN, root is an ordinary client, so the probes need the group.
            runAsGroup: {{ .Values.daemon.group | int }}
            allowPrivilegeEscalation: {{ and .Values.daemon.locks (not $amd) }}
            readOnlyRootFilesystem: true
            # The runtimes' default profile forbids a look at the host's processes, and any write to /sys.
            appArmorProfile: {type: Unconfined}
            capabilities:
              drop: [ALL]
              add:
                # It tells which PID namespace a process is in.
                - SYS_PTRACE
                # These keep a ticket in a client's name, and take over a dead user's journal entries.
                - CHOWN
                - DAC_OVERRIDE
                - FOWNER
                {{- if and .Values.daemon.locks (not $amd) }}
                # NVIDIA's driver asks for it before it changes a setting.
                - SYS_ADMIN
                {{- end }}
          startupProbe:
            exec: {command: [gputare, daemon, --probe]}
            periodSeconds: 2
            timeoutSeconds: 15
            failureThreshold: 30
          # A restart ends every lock on the node, so it takes three minutes of silence.
          livenessProbe:
            exec: {command: [gputare, daemon, --probe]}
            periodSeconds: 30
            timeoutSeconds: 15
            failureThreshold: 6
          resources: {{ toJson .Values.daemon.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/gputare, readOnly: true}
            - {name: socket, mountPath: /run/gputare}
            - {name: state, mountPath: /var/tmp/gputare}
            {{- if $amd }}
            - {name: sys, mountPath: /host/sys, readOnly: {{ not .Values.daemon.locks }}}
            # The daemon only compares these files' numbers with those of a client's descriptors.
            - {name: dri, mountPath: /host/dev/dri, readOnly: true}
            {{- end }}
        {{- end }}
        {{- if .Values.monitor.enabled }}
        - name: monitor
          {{- include "gputare.container" . | nindent 10 }}
          command: [gputare, monitor, --listen, "0.0.0.0:{{ .Values.monitor.port | int }}"]
          args: {{ toJson .Values.monitor.args }}
          ports:
            - {name: metrics, containerPort: {{ .Values.monitor.port | int }}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # With these, the HTTP server becomes the user nobody before it takes a connection.
              add: [SETUID, SETGID]
          # NVIDIA's driver may take a minute to start.
          startupProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 5
          resources: {{ toJson .Values.monitor.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/gputare, readOnly: true}
            - {name: state, mountPath: /var/tmp/gputare, readOnly: true}
            # The names of these files are those of the pods and their containers.
            - {name: pods, mountPath: /var/log/pods, readOnly: true}
            - {name: containers, mountPath: /var/log/containers, readOnly: true}
            {{- if $amd }}
            - {name: sys, mountPath: /host/sys, readOnly: true}
            {{- end }}
        {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "gputare.name" . }}}
        - name: state
          hostPath: {path: /var/tmp/gputare, type: DirectoryOrCreate}
        {{- if .Values.daemon.enabled }}
        - name: socket
          hostPath: {path: /run/gputare, type: DirectoryOrCreate}
        {{- end }}
        {{- if .Values.monitor.enabled }}
        - name: pods
          hostPath: {path: /var/log/pods, type: Directory}
        - name: containers
          hostPath: {path: /var/log/containers, type: Directory}
        {{- end }}
        {{- if $amd }}
        - name: sys
          hostPath: {path: /sys, type: Directory}
        {{- end }}
        {{- if and $amd .Values.daemon.enabled }}
        - name: dri
          hostPath: {path: /dev/dri, type: Directory}
        {{- end }}
