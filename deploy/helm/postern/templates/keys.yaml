{{/* Takes (list $ NAME). The key is generated once: later releases read it back from the cluster. */}}
{{- define "postern.generatedKey" -}}
{{- $ := first . -}}
{{- $existing := lookup "v1" "Secret" $.Release.Namespace (print (include "postern.name" $) "-" (last .)) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "postern.metadata" (append . (print "-" (last .))) | nindent 2 }}
  annotations:
    # Matchmakers and other clusters may hold a copy.
    helm.sh/resource-policy: keep
data:
  key: {{ dig "data" "key" "" $existing | default (randBytes 32 | b64enc) | quote }}
{{- end }}

{{- with .Values.feed }}
{{- if not (or .existingSecret .tls.agentSecret .tls.proxySecret) }}
{{ include "postern.generatedKey" (list $ "feed") }}
{{- end }}
{{- end }}
{{- if and .Values.tickets.enabled (not .Values.tickets.existingSecret) }}
{{ include "postern.generatedKey" (list $ "tickets") }}
{{- end }}
