# A small cluster, as `kubectl get -o yaml` prints it, less the fields that labels do not depend on.
# The examples of the manual run on it. The rule `rdma` has a mistake on purpose.
apiVersion: v1
kind: List
items:
- apiVersion: nfd.kubernetes.io/v1
  kind: NodeFeatureDiscovery
  metadata: {name: nfd, namespace: node-feature-discovery-operator}
  spec:
    operand: {version: v0.19.0}
    prunerOnDelete: true
    workerConfig:
      configData: |
        core: {labelSources: [pci, system]}
- apiVersion: nfd.k8s-sigs.io/v1alpha1
  kind: NodeFeatureRule
  metadata: {name: gpu}
  spec:
    rules:
    - name: nvidia
      labels: {example.com/gpu: "true"}
      matchFeatures:
      - feature: pci.device
        matchExpressions:
          vendor: {op: In, value: ["10de"]}
- apiVersion: nfd.k8s-sigs.io/v1alpha1
  kind: NodeFeatureRule
  metadata: {name: rdma}
  spec:
    rules:
    - name: mellanox
      labels: {example.com/rdma: "true"}
      matchFeatures:
      - feature: pci.device
        matchExpressions:
          vendor: {op: In, value: ["15B3"]}
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: driver, namespace: gpu}
  spec:
    template:
      spec:
        nodeSelector: {example.com/gpu: "true"}
        containers: [{name: driver, image: example.com/driver}]
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: exporter, namespace: gpu}
  spec:
    template:
      spec:
        nodeSelector: {feature.node.kubernetes.io/pci-0302_10de.present: "true"}
        containers: [{name: exporter, image: example.com/exporter}]
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: ofed, namespace: network}
  spec:
    template:
      spec:
        nodeSelector: {example.com/rdma: "true"}
        containers: [{name: ofed, image: example.com/ofed}]
- apiVersion: v1
  kind: Node
  metadata:
    name: cpu-1
    annotations:
      nfd.node.kubernetes.io/feature-labels: system-os_release.ID
    labels:
      kubernetes.io/hostname: cpu-1
      kubernetes.io/os: linux
      feature.node.kubernetes.io/system-os_release.ID: "ubuntu"
- apiVersion: nfd.k8s-sigs.io/v1alpha1
  kind: NodeFeature
  metadata:
    name: cpu-1
    namespace: node-feature-discovery-operator
    labels: {nfd.node.kubernetes.io/node-name: cpu-1}
    annotations: {nfd.node.kubernetes.io/worker.version: v0.19.0}
  spec:
    labels:
      feature.node.kubernetes.io/system-os_release.ID: "ubuntu"
    features:
      flags:
        kernel.loadedmodule: {elements: {overlay: {}}}
        kernel.enabledmodule: {elements: {overlay: {}, vfio: {}}}
      attributes:
        system.osrelease: {elements: {ID: ubuntu}}
      instances:
        pci.device:
          elements:
          - attributes: {class: "0200", vendor: "8086", device: "1593"}
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-1
    annotations:
      nfd.node.kubernetes.io/feature-labels: example.com/gpu,pci-0302_10de.present,system-os_release.ID
    labels:
      kubernetes.io/hostname: gpu-1
      kubernetes.io/os: linux
      feature.node.kubernetes.io/pci-0302_10de.present: "true"
      feature.node.kubernetes.io/system-os_release.ID: "ubuntu"
      example.com/gpu: "true"
- apiVersion: nfd.k8s-sigs.io/v1alpha1
  kind: NodeFeature
  metadata:
    name: gpu-1
    namespace: node-feature-discovery-operator
    labels: {nfd.node.kubernetes.io/node-name: gpu-1}
    annotations: {nfd.node.kubernetes.io/worker.version: v0.19.0}
  spec:
    labels:
      feature.node.kubernetes.io/pci-0302_10de.present: "true"
      feature.node.kubernetes.io/system-os_release.ID: "ubuntu"
    features:
      flags:
        kernel.loadedmodule: {elements: {overlay: {}}}
        kernel.enabledmodule: {elements: {overlay: {}, vfio: {}}}
      attributes:
        system.osrelease: {elements: {ID: ubuntu}}
      instances:
        pci.device:
          elements:
          - attributes: {class: "0302", vendor: "10de", device: "20b5"}
          - attributes: {class: "0207", vendor: "15b3", device: "101b"}
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-2
    annotations:
      nfd.node.kubernetes.io/feature-labels: example.com/gpu,pci-0302_10de.present,system-os_release.ID
    labels:
      kubernetes.io/hostname: gpu-2
      kubernetes.io/os: linux
      feature.node.kubernetes.io/pci-0302_10de.present: "true"
      feature.node.kubernetes.io/system-os_release.ID: "ubuntu"
      example.com/gpu: "true"
- apiVersion: nfd.k8s-sigs.io/v1alpha1
  kind: NodeFeature
  metadata:
    name: gpu-2
    namespace: node-feature-discovery-operator
    labels: {nfd.node.kubernetes.io/node-name: gpu-2}
    annotations: {nfd.node.kubernetes.io/worker.version: v0.19.0}
  spec:
    labels:
      feature.node.kubernetes.io/pci-0302_10de.present: "true"
      feature.node.kubernetes.io/system-os_release.ID: "ubuntu"
    features:
      flags:
        kernel.loadedmodule: {elements: {overlay: {}}}
        kernel.enabledmodule: {elements: {overlay: {}, vfio: {}}}
      attributes:
        system.osrelease: {elements: {ID: ubuntu}}
      instances:
        pci.device:
          elements:
          - attributes: {class: "0302", vendor: "10de", device: "20b5"}
          - attributes: {class: "0207", vendor: "15b3", device: "101b"}
