{{- if .Values.resource.enabled }}
{{- $spec := deepCopy (.Values.resource.spec | default dict) }}
{{- with .Values.imagePullSecrets }}
{{- $operand := $spec.operand | default dict }}
{{- $secrets := concat . ($operand.imagePullSecrets | default list) | uniq }}
{{- $_ := set $spec "operand" (set $operand "imagePullSecrets" $secrets) }}
{{- end }}
apiVersion: nfd.kubernetes.io/v1
kind: NodeFeatureDiscovery
metadata:
  name: {{ .Values.resource.name | quote }}
  namespace: {{ .Release.Namespace | quote }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
