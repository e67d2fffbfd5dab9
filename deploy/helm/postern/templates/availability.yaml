{{- range list "proxy" "agent" }}
{{- $own := get $.Values . }}
{{- /* A node's drain does not evict a DaemonSet's pods. */}}
{{- if and $own.enabled $own.disruptionBudget (ne (get $own "kind") "DaemonSet") }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "postern.metadata" (list $ . (print "-" .)) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "postern.selector" (list $ .) | nindent 6 }}
{{- end }}
{{- end }}

{{- if and .Values.proxy.enabled .Values.proxy.autoscaling.enabled }}
{{- $scaling := .Values.proxy.autoscaling }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "postern.metadata" (list . "proxy" "-proxy") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "postern.name" . }}-proxy}
  minReplicas: {{ $scaling.minReplicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $scaling.cpuPercent }}}
  behavior:
    # Each pod that goes takes a drain, and may cut long matches.
    scaleDown:
      stabilizationWindowSeconds: 1800
      policies:
        - {type: Pods, value: 1, periodSeconds: 600}
{{- end }}
