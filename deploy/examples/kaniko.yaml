# Builds an image from the sandbox of statefulset.yaml while its agent goes on editing. Kaniko
# sees only the snapshot, which goes with the job's pod, so there is nothing to release.
#
# Replace the two images and the destination, make a docker-registry Secret named registry, and
# start each build with: kubectl create -f kaniko.yaml
apiVersion: batch/v1
kind: Job
metadata:
  generateName: shop-build-
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 1800
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A ReadWriteOnce volume can be shared only on one node.
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/instance: shop}
      initContainers:
        - name: snapshot
          image: example.com/cairn-sidecar:VERSION
          args: [snapshot, create, shop, context, --root=/workspaces, --snapshots-dir=/snapshots]
          env:
            # The sandbox's state, which knows the paths that stay private.
            - {name: CAIRN_HOME, value: /workspaces/.cairn}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: workspaces, mountPath: /workspaces, readOnly: true}
            - {name: snapshots, mountPath: /snapshots}
      containers:
        # Kaniko runs as root, so the namespace must allow the baseline Pod Security Standard.
        - name: kaniko
          image: example.com/kaniko-executor:VERSION
          args: [--context=dir:///snapshots/shop/context, --destination=example.com/shop:VERSION]
          volumeMounts:
            - {name: snapshots, mountPath: /snapshots, readOnly: true}
            - {name: registry, mountPath: /kaniko/.docker, readOnly: true}
      volumes:
        - name: workspaces
          persistentVolumeClaim: {claimName: workspaces-shop-0}
        - {name: snapshots, emptyDir: {}}
        - name: registry
          secret:
            secretName: registry
            items:
              - {key: .dockerconfigjson, path: config.json}
