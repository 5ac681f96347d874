{{- define "cairn.name" -}}
{{ contains "cairn" .Release.Name | ternary .Release.Name (print .Release.Name "-cairn") }}
{{- end }}

{{- define "cairn.selector" -}}
app.kubernetes.io/name: cairn
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: server
{{- end }}

{{/* The metadata of every object. It takes root, and optionally labels and annotations. */}}
{{- define "cairn.metadata" -}}
metadata:
  name: {{ include "cairn.name" .root }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- merge (include "cairn.selector" .root | fromYaml) (dict "app.kubernetes.io/managed-by" .root.Release.Service) (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* A value as text. Helm would print a large number as 2e+09. */}}
{{- define "cairn.text" -}}
{{ kindIs "string" . | ternary . (toJson .) }}
{{- end }}

{{/* The store, which must outlive a pod. */}}
{{- define "cairn.store" -}}
{{- $store := required "set store, such as to s3://my-bucket/agents" .Values.store }}
{{- $shared := contains "://" $store }}
{{- range .Values.volumeMounts }}
{{- $shared = or $shared (hasPrefix (print (trimSuffix "/" .mountPath) "/") $store) }}
{{- end }}
{{- if not $shared }}
{{- fail (printf "the store %s would be lost with its pod; use a bucket's URL, or a directory inside one of volumeMounts" $store) }}
{{- end }}
{{- $store }}
{{- end }}

{{/* The flags of cairn serve, as a list. */}}
{{- define "cairn.flags" -}}
{{- $instead := dict
  "db" "put CAIRN_DB in the Secret"
  "listen" "set service.port"
  "stop-timeout" "set stopTimeoutSeconds"
  "store" "set store"
  "tls-cert" "end TLS at the Ingress"
  "tls-key" "end TLS at the Ingress" }}
{{- $flags := dict "listen" "0.0.0.0:7373" "stop-timeout" (printf "%ds" (int .Values.stopTimeoutSeconds)) }}
{{- range $name, $value := .Values.flags }}
{{- with get $instead $name }}
{{- fail (printf "flags.%s cannot be set; %s" $name .) }}
{{- end }}
{{- $_ := set $flags $name $value }}
{{- end }}
{{- range $name, $value := $flags }}
- {{ printf "--%s=%s" $name (include "cairn.text" $value) | quote }}
{{- end }}
{{- end }}
