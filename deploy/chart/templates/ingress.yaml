{{- $ingress := .Values.ingress }}
{{- if $ingress.host -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "cairn.metadata" (dict "root" . "annotations" $ingress.annotations) }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls:
    - hosts: [{{ quote $ingress.host }}]
      secretName: {{ quote . }}
  {{- end }}
  rules:
    - host: {{ quote $ingress.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "cairn.name" . }}
                port:
                  name: http
{{- end }}
