apiVersion: v1
kind: ServiceAccount
{{ include "cairn.metadata" (dict "root" . "annotations" .Values.serviceAccount.annotations) }}
