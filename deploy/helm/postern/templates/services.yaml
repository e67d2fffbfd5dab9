{{/* Takes (list $ COMPONENT SUFFIX SETTINGS), and leaves the spec open for more. */}}
{{- define "postern.service" -}}
{{- $settings := last . -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "postern.metadata" (initial .) | nindent 2 }}
  {{- with $settings.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector: {{- include "postern.selector" (slice . 0 2) | nindent 4 }}
  {{- range list "type" "ipFamilyPolicy" "loadBalancerClass" "loadBalancerSourceRanges" }}
  {{- if get $settings . }}
  {{- pick $settings . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
{{- end }}

{{- if and .Values.proxy.enabled .Values.proxy.service.enabled }}
---
{{ include "postern.service" (list . "proxy" "" .Values.proxy.service) }}
  {{- if ne .Values.proxy.service.type "ClusterIP" }}
  # Keeps players' addresses, and saves a hop.
  externalTrafficPolicy: Local
  {{- end }}
  ports:
    {{- range include "postern.publicPorts" . | fromYamlArray }}
    - {name: {{ quote .name }}, port: {{ .port }}, protocol: {{ .protocol }}, targetPort: {{ quote .name }}}
    {{- end }}
{{- end }}

{{- if .Values.agent.enabled }}
{{- $feedPort := printf "{name: feed, port: %s, protocol: UDP, targetPort: feed}" (include "postern.agentPort" .) }}
---
{{ include "postern.service" (list . "agent" "-agent" dict) }}
  # Headless, so that each proxy connects to every replica and can fail over at once.
  clusterIP: None
  ports: [{{ $feedPort }}]
{{- if .Values.agent.externalService.enabled }}
---
{{ include "postern.service" (list . "agent" "-agent-external" .Values.agent.externalService) }}
  ports: [{{ $feedPort }}]
{{- end }}
{{- end }}
