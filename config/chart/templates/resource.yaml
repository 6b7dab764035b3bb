{{- if .Values.resource.enabled }}
{{- $spec := deepCopy (.Values.resource.spec | default dict) }}
{{- $operand := $spec.operand | default dict }}
{{- with .Values.imagePullSecrets }}
{{- $_ := set $operand "imagePullSecrets" (concat . ($operand.imagePullSecrets | default list) | uniq) }}
{{- end }}
{{- /*
With the image in the spec, a new one raises the resource's generation. Otherwise `--wait` would judge an upgrade by
the status from before it. A default that extraEnvs sets wins over nfdImage, and is left to the operator.
*/}}
{{- $isOverridden := false }}
{{- range .Values.extraEnvs }}
{{- $isOverridden = or $isOverridden (has .name (list "NODE_FEATURE_DISCOVERY_IMAGE" "RELATED_IMAGE_NFD")) }}
{{- end }}
{{- if not (or $operand.image $isOverridden) }}
{{- $_ := set $operand "image" (include "nfd-operator.operandImage" (list . $operand.version)) }}
{{- end }}
apiVersion: nfd.kubernetes.io/v1
kind: NodeFeatureDiscovery
metadata:
  name: {{ .Values.resource.name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- if $spec.prunerOnDelete }}
  annotations:
    # Argo CD deletes a later wave first, while the operator is still there to prune.
    argocd.argoproj.io/sync-wave: "1"
  {{- end }}
spec: {{- set $spec "operand" $operand | toYaml | nindent 2 }}
{{- end }}
