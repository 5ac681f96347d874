# A sandbox on a volume of its own, so that a new pod only catches up. The sidecar saves straight
# to a bucket. The agent shares its CAIRN_HOME, so with cairn in the agent's image, hooks and
# commands go through the sidecar and need no credentials.
#
# Replace the two images and the store, and make a Secret named shop-bucket with
# AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION, or what docs/providers.md gives for your cloud.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shop
spec:
  serviceName: shop
  # A second pod would fence the first.
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/instance: shop}
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: shop
        app.kubernetes.io/component: cairn-sidecar
    spec:
      # The agent stops first, and has 30 s. The sidecar's three budgets then take up to 25 s.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Otherwise each mount would change the mode of every file, and Cairn would save that.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: cairn
          image: example.com/cairn-sidecar:VERSION
          restartPolicy: Always
          args: [-C, /workspaces/shop, run, --listen=0.0.0.0:7474, --stop-timeout=10s, --save-budget=5s, --archive-budget=10s]
          env:
            - {name: CAIRN_WORKSPACE, value: shop}
            - {name: CAIRN_STORE, value: "s3://my-bucket/agents"}
            # On the workspace's volume, since neither is of use without the other.
            - {name: CAIRN_HOME, value: /workspaces/.cairn}
          envFrom:
            - secretRef: {name: shop-bucket}
          ports:
            - {name: cairn, containerPort: 7474}
          startupProbe:
            httpGet: {path: /readyz, port: cairn}
            periodSeconds: 1
            failureThreshold: 600
          livenessProbe:
            httpGet: {path: /healthz, port: cairn}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: workspaces, mountPath: /workspaces}
      containers:
        - name: agent
          image: example.com/agent:VERSION
          workingDir: /workspaces/shop
          env:
            - {name: CAIRN_HOME, value: /workspaces/.cairn}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: workspaces, mountPath: /workspaces}
  volumeClaimTemplates:
    - metadata:
        name: workspaces
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
