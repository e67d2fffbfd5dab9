{{- if .Values.serviceMonitor.enabled }}
{{- range list "proxy" "agent" }}
{{- if (get $.Values .).enabled }}
---
# The admin port has a Service of its own, to keep it off the load balancer.
{{ include "postern.service" (list $ . (print "-" . "-metrics") dict) }}
  clusterIP: None
  # A proxy that drains is still worth watching.
  publishNotReadyAddresses: true
  ports:
    - {name: admin, port: 8000, protocol: TCP, targetPort: admin}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "postern.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "postern.labels" (list . "metrics") | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "postern.releaseSelector" . | nindent 6 }}
  endpoints:
    - {port: admin, path: /metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
