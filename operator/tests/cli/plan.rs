//! `nfd-operator plan`.

use crate::common::{GPU_SAMPLE, parse, run};

#[test]
fn plan_names_who_restarts_and_warns_of_a_renamed_label() {
    let old = std::fs::read_to_string(GPU_SAMPLE).unwrap();
    let plan = |new: String| run(&["plan", "-", "--from", GPU_SAMPLE], new).stdout;

    let renaming = plan(old.replace("[vendor]", "[vendor, device]"));
    for part in [
        "nfd-master            keeps running",
        "restarts: its config changes",
        "pci-10de.present",
        "+      - device",
    ] {
        assert!(renaming.contains(part), "{part} is not in {renaming}");
    }
    let cosmetic = plan(old.replace("60s", "1m # the same"));
    assert!(cosmetic.matches("keeps running").count() == 3 && cosmetic.lines().count() == 4, "{cosmetic}");
    let sample = parse(&old);
    let downgrade = plan(old.replace(sample["spec"]["operand"]["version"].as_str().unwrap(), "v0.17.4"));
    assert!(downgrade.matches("restarts: image").count() == 3 && downgrade.contains("Sprig"), "{downgrade}");
}
