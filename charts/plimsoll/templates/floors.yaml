{{- if and .Values.rebalance.enabled .Values.rebalance.floors -}}
{{- if .Values.rebalance.schedule -}}
{{- fail "rebalance.floors needs the Deployment that watches, so leave rebalance.schedule empty." -}}
{{- end -}}
{{- $class := printf "%s-floor" (include "plimsoll.fullname" .) -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $class }}
  labels: {{ include "plimsoll.rebalance.labels" . }}
# Cluster Autoscaler adds no node for a pod below -10.
value: -1
preemptionPolicy: Never
description: Placeholder pods that keep nodes from being scaled down. They rank below ordinary pods.
{{- $pools := dict }}
{{- range .Values.rebalance.floors }}
{{- if hasKey $pools .pool }}{{ fail (printf "rebalance.floors has the pool %s twice." .pool) }}{{ end }}
{{- $_ := set $pools .pool true }}
{{- if and (hasKey .selector "karpenter.sh/nodepool") (not (hasKey .selector "node.kubernetes.io/instance-type")) }}
{{- fail (printf "The floor of %s must select one node.kubernetes.io/instance-type, or Karpenter would fill it with its smallest nodes." .pool) }}
{{- end }}
{{- $name := include "plimsoll.floor.name" (list $ .pool) }}
{{- $own := dict "plimsoll/floor" $name }}
{{- $labels := merge (dict "app.kubernetes.io/component" "floor") $own (include "plimsoll.labels" $ | fromYaml) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  # `replicas` is left out, so that neither Helm nor Argo CD resets the count that rebalance sets.
  strategy:
    # A surge pod would get a node of its own.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {{ toJson $own }}
  template:
    metadata:
      {{- /* Without the chart's version, an upgrade leaves the pods where they are. */}}
      labels: {{ merge (omit $labels "app.kubernetes.io/version" "helm.sh/chart") $.Values.podLabels (include "plimsoll.noSidecarLabels" $ | fromYaml) | toJson }}
      annotations: {{ merge (dict "plimsoll/strategy" "pack") (include "plimsoll.noSidecarAnnotations" $ | fromYaml) | toJson }}
    spec:
      schedulerName: {{ $.Values.schedulerName | quote }}
      priorityClassName: {{ $class }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 0
      securityContext: {{ toJson $.Values.podSecurityContext }}
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      nodeSelector: {{ toJson .selector }}
      tolerations: {{ .tolerations | default list | toJson }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{ toJson $own }}
      containers:
        # No requests. Otherwise a pod that needed the room would preempt this one, and the autoscaler would add a node.
        - name: pause
          image: {{ $.Values.rebalance.floorImage | default "registry.k8s.io/pause:3.10" | quote }}
          securityContext:
            {{- include "plimsoll.containerSecurityContext" $ | nindent 12 }}
{{- end }}
{{- end }}
