# Idioms that look like mistakes, and are none.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: good}
spec:
  rules:
    - name: a default
      labels: {example.com/tier: plain}
    - name: one case
      labels: {example.com/tier: small, example.com/gpu: "true"}
      vars: {has-gpu: "true"}
      matchFeatures:
        - feature: pci.device
          matchExpressions:
            class: {op: InRegexp, value: ["^03"]}
            device: {op: In, value: ["1eb8"]}
    - name: another case
      labels: {example.com/tier: large, example.com/gpu: "true"}
      matchFeatures:
        - feature: PCI.device
          matchExpressions:
            class: {op: InRegexp, value: ["^03"]}
            device: {op: InRegexp, value: ['^2\D3[0-9A-Fa-f]$']}
    - name: templates
      labelsTemplate: |
        {{ range .pci.device }}sub.profile.node.kubernetes.io/card-{{ .device }}={{ index . "iommu_group/type" | lower }}
        {{ end }}
        second={{ if gt (len .pci.device) 1 }}{{ (index .pci.device 1).device }}{{ end }}
      varsTemplate: "{{ range .pci.device }}{{ .vendor }}.seen=true{{ end }}"
      matchFeatures:
        - feature: pci.device
          matchName: {op: Exists}
    - name: back-references
      labels: {kernel: "@kernel.version.major", late: "@rule.matched.set-later"}
      annotations: {note: "any text, even this"}
      extendedResources: {example.com/epc: "@cpu.security.sgx.epc", slots: 4k}
      matchFeatures:
        - feature: rule.matched
          matchExpressions:
            has-gpu: {op: IsTrue}
            example.com/gpu: {op: Exists}
            10de.seen: {op: Exists}
            set-later: {op: DoesNotExist}
        - feature: cpu.cpuid
          matchExpressions:
            AVX10_VERSION: {op: Ge, value: ["1"]}
        - feature: kernel.version
          matchExpressions:
            full: {op: GeLe, value: ["5.15", "6.8"], type: version}
    - name: the last
      vars: {set-later: "true"}
