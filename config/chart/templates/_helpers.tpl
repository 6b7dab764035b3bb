{{/* Takes a registry and an image. Gives the image in that registry, or as it is if that is empty. */}}
{{- define "nfd-operator.image" -}}
{{- if first . -}}
{{ first . | trimSuffix "/" }}/{{ regexReplaceAll "^(localhost|[^/]*[.:][^/]*)/" (last .) "" }}
{{- else -}}
{{ last . }}
{{- end -}}
{{- end -}}

{{- define "nfd-operator.env" -}}
- name: RELATED_IMAGE_NFD
  value: {{ include "nfd-operator.image" (list .Values.registry .Values.nfdImage) | quote }}
{{- with .Values.watchNamespaces }}
- name: WATCH_NAMESPACE
  value: {{ join "," . | quote }}
{{- end }}
{{- end -}}
