# docs/reference/chart.md describes these values.

image:
  # No image is published. Build packaging/kubernetes/Containerfile, and push it to your own registry.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# nvidia or amd.
vendor: nvidia
# The RuntimeClass of NVIDIA's container toolkit. Leave it empty where that is the nodes' default runtime.
runtimeClassName: nvidia

nodeSelector: {}
affinity: {}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists}
  - {key: amd.com/gpu, operator: Exists}
priorityClassName: ""
# Replacing a node's pod ends the locks on that node. With OnDelete, you choose the moment.
updateStrategy:
  type: RollingUpdate

# The text of /etc/gputare/config.toml, for the daemon's limits and the baseline.
config: ""
# More variables for both containers.
env: []

daemon:
  enabled: true
  # A pod must have this number among its groups to use the daemon.
  group: 9400
  # Without locks, the daemon gives only the host's view and the queue, and needs less privilege.
  locks: true
  resources:
    requests: {cpu: 10m, memory: 64Mi}

monitor:
  enabled: true
  port: 9400
  # More flags, such as --dcgm-names.
  args: []
  resources:
    requests: {cpu: 10m, memory: 64Mi}

# These two need the Prometheus operator. Its selectors may want labels.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
alerts:
  enabled: false
  labels: {}
