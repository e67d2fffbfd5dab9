{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- range .Values.agones.namespaces }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "postern.name" $ }}.{{ $.Release.Namespace }}
  namespace: {{ quote . }}
  labels: {{- include "postern.labels" (list $ "proxy") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- $policy.podLabels | default (dict "postern.dev/private" "true") | toYaml | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        {{- if and $.Values.proxy.enabled (not (include "postern.hostNetwork" $)) }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote $.Release.Namespace }}}
          podSelector:
            matchLabels: {{- include "postern.selector" (list $ "proxy") | nindent 14 }}
        {{- end }}
        {{- range $policy.proxyBlocks }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
{{- end }}
{{- end }}
