{{- if .Values.monitoring.server -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "cairn.metadata" (dict "root" . "labels" .Values.monitoring.labels) }}
spec:
  selector:
    matchLabels: {{- include "cairn.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: 30s
      authorization:
        credentials:
          name: {{ required "set monitoring.tokenSecret, since /metrics needs a token with read scope for all workspaces" .Values.monitoring.tokenSecret | quote }}
          key: token
{{- end }}
