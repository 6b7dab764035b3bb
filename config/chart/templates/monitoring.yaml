{{- /* `make generate` copies monitoring/ from the kustomize component. */}}
{{- if .Values.monitoring.enabled }}
{{- range list "monitoring/pod-monitor.yaml" "monitoring/alerts.yaml" }}
{{- $ours := dict "metadata" (dict "namespace" $.Release.Namespace "labels" $.Values.monitoring.labels) }}
{{ mergeOverwrite ($.Files.Get . | fromYaml) $ours | toYaml }}
---
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: nfd-operator-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: nfd-operator
    grafana_dashboard: "1"
data:
  nfd-operator.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
