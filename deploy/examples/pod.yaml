# A sandbox that keeps nothing on a disk: each new pod restores the workspace through the server.
# The sidecar holds only a token, and the agent holds nothing. Whatever runs the agent's turns
# ends each one with POST /agent/git-flush on port 7474.
#
# Replace the two images, and make the token:
#
#   kubectl -n cairn exec deploy/cairn -- cairn token create --scope write --workspace shop |
#     kubectl create secret generic shop-cairn --from-file=token=/dev/stdin
apiVersion: v1
kind: Pod
metadata:
  name: shop
  labels:
    app.kubernetes.io/component: cairn-sidecar
spec:
  # The agent stops first, and has 30 s. The sidecar's three budgets then take up to 25 s.
  terminationGracePeriodSeconds: 60
  automountServiceAccountToken: false
  enableServiceLinks: false
  # One user for both containers, since the sidecar must read and replace all that the agent writes.
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    - name: cairn
      image: example.com/cairn-sidecar:VERSION
      restartPolicy: Always
      args: [-C, /workspaces/shop, run, --listen=0.0.0.0:7474, --stop-timeout=10s, --save-budget=5s, --archive-budget=10s]
      env:
        - {name: CAIRN_WORKSPACE, value: shop}
        - {name: CAIRN_STORE, value: "http://cairn.cairn.svc:7373"}
        - name: CAIRN_TOKEN
          valueFrom:
            secretKeyRef: {name: shop-cairn, key: token}
      ports:
        - {name: cairn, containerPort: 7474}
      # The agent starts once this passes, so it never sees half a restore.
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
        - {name: cairn-home, mountPath: /var/lib/cairn}
  containers:
    - name: agent
      image: example.com/agent:VERSION
      workingDir: /workspaces/shop
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: workspaces, mountPath: /workspaces}
  # Both last as long as the pod, so a sidecar that restarts still knows its directory.
  volumes:
    - {name: workspaces, emptyDir: {}}
    - {name: cairn-home, emptyDir: {}}
