apiVersion: v2
name: plimsoll
description: A second kube-scheduler that places pods by the measured utilization of nodes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [scheduler, extender, utilization]
