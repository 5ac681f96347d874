{{- with .Values.monitoring.sidecarNamespaces -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "cairn.metadata" (dict "root" $ "labels" $.Values.monitoring.labels) }}
spec:
  namespaceSelector:
    matchNames: {{- toYaml . | nindent 6 }}
  selector:
    matchLabels:
      app.kubernetes.io/component: cairn-sidecar
  podMetricsEndpoints:
    - port: cairn
      interval: 30s
{{- end }}
