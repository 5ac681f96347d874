# The server behind an Ingress, with monitoring:
#
#   helm install cairn deploy/chart -n cairn -f deploy/example-values.yaml
image: example.com/cairn:VERSION
store: s3://my-bucket/agents
secret: cairn
env:
  AWS_REGION: eu-west-1
flags:
  max-push: 1000000000
ingress:
  host: cairn.example.com
  className: traefik
  tlsSecret: cairn-tls
monitoring:
  server: true
  tokenSecret: cairn-metrics
  sidecarNamespaces: [sandboxes]
  labels:
    release: prometheus
