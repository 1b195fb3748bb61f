apiVersion: v2
name: gputare
description: gputare's daemon and monitor, on every GPU node
version: 0.1.0
appVersion: "0.1.0"
# appArmorProfile came with 1.30.
kubeVersion: ">=1.30.0-0"
