{{- $monitoring := .Values.monitoring }}
{{- /* These are the job labels that the Prometheus Operator gives the two monitors. */}}
{{- $server := printf "job=%q, namespace=%q" (include "cairn.name" .) .Release.Namespace }}
{{- $sidecars := printf "job=\"%s/%s\"" .Release.Namespace (include "cairn.name" .) }}
{{- $pod := "{{ $labels.namespace }}/{{ $labels.pod }}" }}
{{- if or $monitoring.server $monitoring.sidecarNamespaces -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "cairn.metadata" (dict "root" . "labels" $monitoring.labels) }}
spec:
  groups:
    {{- if $monitoring.server }}
    - name: cairn-server
      rules:
        - alert: CairnServerDown
          expr: absent(up{ {{- $server -}} } == 1)
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: No replica of the Cairn server can be scraped.
            description: Check the pods and PostgreSQL, and that the monitoring token has not expired.
        - alert: CairnReplicaDown
          expr: up{ {{- $server -}} } == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The replica {{ $pod }} cannot be scraped.
            description: Read its log, and check that it reaches PostgreSQL.
        {{- /* The route "other" is probes and bad tokens. */}}
        - alert: CairnServerErrors
          expr: >-
            sum(rate(cairn_server_request_duration_seconds_count{ {{- $server }}, status=~"5.."}[5m]))
            / sum(rate(cairn_server_request_duration_seconds_count{ {{- $server }}, route!="other"}[5m])) > 0.05
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The Cairn server fails more than 5% of requests.
            description: Its log has the cause under "a request failed".
        - alert: CairnCollectionFailing
          expr: increase(cairn_server_gc_failures_total{ {{- $server -}} }[12h]) > 0
          labels: {severity: warning}
          annotations:
            summary: The Cairn server could not collect a workspace, so its store keeps growing.
            description: Its log names it under "a workspace could not be collected".
        - alert: CairnStoreFailing
          expr: >-
            sum(rate(cairn_server_store_failures_total{ {{- $server -}} }[5m]))
            / sum(rate(cairn_server_store_requests_total{ {{- $server -}} }[5m])) > 0.1
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: More than 10% of the Cairn server's requests to the store get no answer.
            description: Run `cairn doctor` in one of its pods.
        {{- with get (.Values.flags | default dict) "git-processes" }}
        - alert: CairnGitSaturated
          expr: min_over_time(cairn_server_git_processes{ {{- $server -}} }[10m]) >= {{ int . }}
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The replica {{ $pod }} serves all the clones and pushes that it may.
            description: Raise replicas or flags.git-processes.
        {{- end }}
        - alert: CairnWorkspacesDegraded
          expr: max(cairn_server_workspaces{ {{- $server }}, state="degraded"}) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The pods of some workspaces last reported that their saves are not durable.
            description: Their logs have the cause under "cloud-sync degraded".
        - alert: CairnWorkRescued
          expr: max(cairn_server_workspaces{ {{- $server }}, state="rescued"}) > 0
          for: 1h
          labels: {severity: info}
          annotations:
            summary: Some workspaces have work on a rescued branch.
            description: Merge or drop each branch.
    {{- end }}
    {{- if $monitoring.sidecarNamespaces }}
    - name: cairn-sidecars
      rules:
        - alert: CairnChangeNotDurable
          expr: cairn_undurable_change_age_seconds{ {{- $sidecars -}} } > {{ int $monitoring.undurableSeconds }}
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: The pod {{ $pod }} has work that is not in its workspace's log.
            description: Keep the pod alive, and read the cause in its sidecar's log.
        - alert: CairnSidecarFenced
          expr: cairn_fenced{ {{- $sidecars -}} } == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A newer pod has claimed the workspace of {{ $pod }}, whose saves go to a rescued branch.
            description: Stop this pod, and merge or drop its branch.
        - alert: CairnSidecarNotReady
          expr: cairn_ready{ {{- $sidecars -}} } == 0 or up{ {{- $sidecars -}} } == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The sidecar of {{ $pod }} is down or still restoring, so nothing there is being saved.
            description: Read its log.
    {{- end }}
{{- end }}
