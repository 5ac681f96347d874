apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "cairn.metadata" (dict "root" .) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "cairn.selector" . | nindent 6 }}
