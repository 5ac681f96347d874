# Required: the server's image, which you build from the Dockerfile and push.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Required: s3://bucket/prefix, gs://bucket/prefix, az://container/prefix, or a directory inside
# one of volumeMounts that all replicas share.
store: ""

# Required: the name of a Secret with CAIRN_DB (a postgres:// URL) and CAIRN_SECRET. Its other
# keys become variables too, such as AWS_ACCESS_KEY_ID, AZURE_STORAGE_KEY and CAIRN_PREVIOUS_SECRET.
secret: ""

# Each takes up to 17 of PostgreSQL's connections.
replicas: 2

# More flags of `cairn serve`, without their dashes, such as {public-url: https://cairn.example.com}.
flags:
  cache-size: 10GB
  git-processes: 16

# More variables, such as {AWS_REGION: eu-west-1} or {AZURE_STORAGE_ACCOUNT: myaccount}.
env: {}

# How long requests in flight get at shutdown. The grace period follows it.
stopTimeoutSeconds: 20

# The disk holds the git cache, and pushes and uploads on their way.
resources:
  requests:
    cpu: 250m
    memory: 512Mi
    ephemeral-storage: 12Gi
  limits:
    memory: 2Gi

service:
  type: ClusterIP
  port: 7373
  annotations: {}

# Set host to get an Ingress. Its controller must allow large bodies and long requests.
ingress:
  host: ""
  className: ""
  # The name of a Secret with the host's certificate.
  tlsSecret: ""
  annotations: {}

serviceAccount:
  # Such as the role or identity that gives access to the bucket.
  annotations: {}

# These need the Prometheus Operator.
monitoring:
  # Scrape the server, and alert on it and on the fleet that it knows.
  server: false
  # Required with that: the name of a Secret whose key `token` has read scope for all workspaces.
  tokenSecret: ""
  # The namespaces in which to scrape and alert on pods with the label app.kubernetes.io/component: cairn-sidecar.
  sidecarNamespaces: []
  # Alert when a pod's change has not been durable for this long. Keep it above --autosave-state.
  undurableSeconds: 300
  # The labels by which your Prometheus selects monitors and rules.
  labels: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
volumes: []
volumeMounts: []
