{{- /* Helm never upgrades crds/, and an old CRD would silently drop new fields of spec and status. */}}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "nodefeaturediscoveries.nfd.kubernetes.io" }}
{{- if semverCompare (print "<" $.Chart.AppVersion) (dig "metadata" "labels" "app.kubernetes.io/version" "0.0.0" .) }}
{{- fail "the cluster's NodeFeatureDiscovery CRD is older than this chart; first run `helm show crds CHART | kubectl apply --server-side --force-conflicts -f -`" }}
{{- end }}
{{- end }}
