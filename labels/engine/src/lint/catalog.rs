//! The features that NFD's own sources discover, with their fields and the release that brought each.

use self::Shape::{Attributes, Flags, Instances};

pub const BACK_REFERENCES: &str = "rule.matched";

/// How a feature's elements are stored, which decides what can be asked of them.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Names without values.
    Flags,
    /// Names with values.
    Attributes,
    /// A list of things, each with fields.
    Instances,
}

pub struct Feature {
    pub name: &'static str,
    pub shape: Shape,
    pub since: u32,
    /// The fields that each minor added. Empty if the node decides which there are.
    fields: &'static [(u32, &'static [&'static str])],
}

const fn feature(
    name: &'static str,
    shape: Shape,
    fields: &'static [(u32, &'static [&'static str])],
) -> Feature {
    Feature { name, shape, since: 0, fields }
}

#[rustfmt::skip]
pub const FEATURES: &[Feature] = &[
    feature("cpu.coprocessor", Attributes, &[(0, &["nx_gzip"])]),
    feature("cpu.cpuid", Flags, &[]),
    feature("cpu.cstate", Attributes, &[(0, &["enabled"])]),
    feature("cpu.model", Attributes, &[(0, &["family", "id", "vendor_id"]), (18, &["hypervisor"])]),
    feature("cpu.pstate", Attributes, &[(0, &["scaling_governor", "status", "turbo"])]),
    feature("cpu.rdt", Attributes, &[]),
    feature("cpu.security", Attributes, &[(0, &[
        "se.enabled", "sev.asids", "sev.enabled", "sev.encrypted_state_ids", "sev.es.enabled", "sev.snp.enabled",
        "sgx.enabled", "sgx.epc", "tdx.enabled", "tdx.protected", "tdx.total_keys",
    ])]),
    feature("cpu.sst", Attributes, &[(0, &["bf.enabled"])]),
    feature("cpu.topology", Attributes, &[(0, &["hardware_multithreading", "socket_count"])]),
    feature("fake.attribute", Attributes, &[]),
    feature("fake.flag", Flags, &[]),
    feature("fake.instance", Instances, &[]),
    feature("kernel.config", Attributes, &[]),
    feature("kernel.enabledmodule", Flags, &[]),
    Feature { since: 19, ..feature("kernel.kvm", Attributes, &[(0, &["enabled"])]) },
    feature("kernel.loadedmodule", Flags, &[]),
    feature("kernel.selinux", Attributes, &[(0, &["enabled"])]),
    feature("kernel.version", Attributes, &[(0, &["full", "major", "minor", "revision"])]),
    feature("local.feature", Attributes, &[]),
    feature("local.label", Attributes, &[]),
    Feature { since: 18, ..feature("memory.hugepages", Attributes, &[]) },
    feature("memory.numa", Attributes, &[(0, &["is_numa", "node_count"])]),
    feature("memory.nv", Instances, &[(0, &["devtype", "mode", "name"])]),
    feature("memory.swap", Attributes, &[(0, &["enabled"])]),
    feature("network.device", Instances, &[
        (0, &["name", "operstate", "speed", "sriov_numvfs", "sriov_totalvfs"]),
        (18, &["mtu"]),
    ]),
    feature("network.virtual", Instances, &[(0, &["name", "operstate", "speed"]), (18, &["mtu"])]),
    feature("pci.device", Instances, &[(0, &[
        "class", "vendor", "device", "subsystem_vendor", "subsystem_device", "sriov_totalvfs",
        "iommu_group/type", "iommu/intel-iommu/version",
    ])]),
    feature(BACK_REFERENCES, Attributes, &[]),
    feature("storage.block", Instances, &[(0, &["dax", "name", "nr_zones", "rotational", "zoned"])]),
    feature("system.dmiid", Attributes, &[
        (0, &["sys_vendor"]),
        (17, &["product_name"]),
        (19, &[
            "bios_date", "bios_vendor", "bios_version", "board_asset_tag", "board_name", "board_vendor",
            "board_version", "chassis_asset_tag", "chassis_type", "chassis_vendor", "chassis_version",
            "product_family", "product_sku", "product_version",
        ]),
    ]),
    feature("system.name", Attributes, &[(0, &["nodename"])]),
    feature("system.osrelease", Attributes, &[]),
    feature("usb.device", Instances, &[(0, &["class", "vendor", "device", "serial"])]),
];

pub fn find(name: &str) -> Option<&'static Feature> {
    FEATURES.iter().find(|feature| feature.name == name)
}

impl Feature {
    /// The source that discovers it.
    pub fn source(&self) -> &'static str {
        self.name.split('.').next().unwrap_or_default()
    }

    /// Whether the node decides which fields there are.
    pub fn is_open(&self) -> bool {
        self.fields.is_empty()
    }

    /// Each field, with the minor that brought it.
    pub fn fields(&self) -> impl Iterator<Item = (&'static str, u32)> {
        self.fields.iter().flat_map(|(since, names)| names.iter().map(|name| (*name, *since)))
    }

    /// Whether this element has a value. One CPU capability has, among all the flags.
    pub fn has_value(&self, element: &str) -> bool {
        self.shape != Flags || (self.name, element) == ("cpu.cpuid", "AVX10_VERSION")
    }

    /// The number of hex digits in a field that holds an id.
    pub fn id_length(&self, field: &str) -> Option<usize> {
        match (self.name, field) {
            ("usb.device", "class") => Some(2),
            ("usb.device", "vendor" | "device") => Some(4),
            ("pci.device", "class" | "vendor" | "device" | "subsystem_vendor" | "subsystem_device") => {
                Some(4)
            }
            _ => None,
        }
    }
}
