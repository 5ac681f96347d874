{{- $secret := required "set secret to the name of a Secret with CAIRN_DB and CAIRN_SECRET" .Values.secret }}
{{- $drainSeconds := 5 -}}
apiVersion: apps/v1
kind: Deployment
{{ include "cairn.metadata" (dict "root" .) }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels: {{- include "cairn.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "cairn.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "cairn.name" . }}
      automountServiceAccountToken: false
      # A Service named cairn would set variables that start with CAIRN_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add $drainSeconds .Values.stopTimeoutSeconds 5 }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "cairn.selector" . | nindent 14 }}
      containers:
        - name: server
          image: {{ required "set image to the server's image, which you build from the Dockerfile" .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - serve
            {{- include "cairn.flags" . | trim | nindent 12 }}
          envFrom:
            - secretRef:
                name: {{ $secret | quote }}
          env:
            - name: CAIRN_STORE
              value: {{ include "cairn.store" . | quote }}
            # Named, so that a Secret that lacks one stops the pod. Each replica would otherwise make its own.
            {{- range list "CAIRN_DB" "CAIRN_SECRET" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef:
                  name: {{ $secret | quote }}
                  key: {{ . }}
            {{- end }}
            {{- range $name, $value := .Values.env }}
            {{- if has $name (list "CAIRN_STORE" "CAIRN_DB" "CAIRN_SECRET") }}
            {{- fail (printf "env.%s cannot be set; it comes from store or from the Secret" $name) }}
            {{- end }}
            - name: {{ $name | quote }}
              value: {{ include "cairn.text" $value | quote }}
            {{- end }}
          ports:
            - name: http
              containerPort: 7373
          # It listens once the database is migrated, and may wait five minutes for another replica to do that.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 180
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # SIGTERM closes the port, so it waits until the Service has stopped sending here.
            preStop:
              sleep:
                seconds: {{ $drainSeconds }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: home
              mountPath: /var/lib/cairn
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: home
          emptyDir: {}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
