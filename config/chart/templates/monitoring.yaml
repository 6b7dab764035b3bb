{{- /* `make generate` copies monitoring/ from the kustomize components. */}}
{{- $read := dict }}
{{- range $path, $_ := .Files.Glob "monitoring/*.yaml" }}
{{- $_ := set $read (base $path | trimSuffix ".yaml" | replace "-" "_") ($.Files.Get $path | fromYaml) }}
{{- end }}
{{- $monitor := $read.pod_monitor }}
{{- if (.Values.metrics).secure }}
{{- $monitor = $read.service_monitor }}
{{- with .Values.metrics.certSecret }}
{{- $host := printf "%s.%s.svc" $read.service.metadata.name $.Release.Namespace }}
{{- $ca := dict "secret" (dict "name" . "key" "ca.crt") }}
{{- $_ := set (first $monitor.spec.endpoints) "tlsConfig" (dict "serverName" $host "ca" $ca) }}
{{- end }}
{{ toYaml $read.metrics_reader }}
---
{{ mergeOverwrite $read.service (dict "metadata" (dict "namespace" .Release.Namespace)) | toYaml }}
---
{{- end }}
{{- if .Values.monitoring.enabled }}
{{- range list $monitor $read.alerts }}
{{- $ours := dict "metadata" (dict "namespace" $.Release.Namespace "labels" $.Values.monitoring.labels) }}
{{ mergeOverwrite . $ours | toYaml }}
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
