# Compares two builds of a benchmark on one GPU, under a locked clock. The nodes need gputare's Helm chart.
# The result is the pod's termination message:
#   kubectl get pods -l job-name=bench -o jsonpath='{..terminated.message}'
apiVersion: batch/v1
kind: Job
metadata:
  name: bench
spec:
  # A disturbed comparison is repeated up to this many times.
  backoffLimit: 3
  podFailurePolicy:
    rules:
      # A pod that was evicted or preempted has said nothing about the benchmark.
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
      # The GPU was not ready (75), the result is contaminated (90) or inconclusive (91), or gputare could not do its
      # part (125), as while the node's daemon restarts.
      - action: Count
        onExitCodes: {containerName: bench, operator: In, values: [75, 90, 91, 125]}
      # A regression (92), or a benchmark that fails, would only do so again.
      - action: FailJob
        onExitCodes: {containerName: bench, operator: NotIn, values: [75, 90, 91, 125]}
  template:
    spec:
      restartPolicy: Never
      # These two are as in the chart's values. Drop the first where NVIDIA's is the default runtime.
      runtimeClassName: nvidia
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        # This is the chart's daemon.group.
        supplementalGroups: [9400]
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: bench
          # Your benchmark's image, with the one file gputare copied into it.
          image: bench-image
          command: [gputare, compare, --lock-clocks, base, --termination-log, /dev/termination-log]
          args: [/opt/old/bench, /opt/new/bench]
          # The records go to ./gputare-runs. Use a persistent volume to keep them.
          workingDir: /results
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits: {nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: gputare, mountPath: /run/gputare, readOnly: true}
            - {name: results, mountPath: /results}
      volumes:
        # The folder is mounted, and not the socket, since the daemon makes a new socket when it restarts.
        - name: gputare
          hostPath: {path: /run/gputare, type: Directory}
        - name: results
          emptyDir: {}
