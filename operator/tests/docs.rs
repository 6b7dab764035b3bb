//! The manual names only things that exist.
#![expect(clippy::unwrap_used, reason = "a helper may fail its test")]

use std::fs;
use std::path::{Path, PathBuf};

use nfd_operator::plan::{Concern, Reason};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn files(dir: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let of = |path: PathBuf| match path.is_dir() {
        true => files(&path, extension),
        false => Vec::from_iter(path.extension().is_some_and(|found| found == extension).then_some(path)),
    };
    paths.flat_map(of).collect()
}

/// Renaming or removing a test must not leave a report without its answer.
#[test]
fn each_user_report_names_a_test_that_exists() {
    let sources =
        ["config", "crds", "operands", "operator", "tests"].map(|dir| files(&root().join(dir), "rs"));
    let code: String = sources.iter().flatten().map(|path| fs::read_to_string(path).unwrap()).collect();
    let page = fs::read_to_string(root().join("docs/user-reports.md")).unwrap();
    for row in page.lines().filter(|line| line.starts_with('|') && line.contains('#')) {
        let tests: Vec<_> = row.split('`').skip(1).step_by(2).collect();
        assert!(!tests.is_empty() && tests.iter().all(|test| code.contains(&format!("fn {test}("))), "{row}");
    }
}

#[test]
fn the_troubleshooting_guide_has_every_reason() {
    let guide = fs::read_to_string(root().join("docs/troubleshooting.md")).unwrap();
    let conditions = Reason::ALL.iter().map(|reason| reason.as_str());
    for reason in conditions.chain(Concern::ALL.iter().map(|concern| concern.as_str())) {
        assert!(guide.contains(&format!("\n| `{reason}` |")), "{reason} has no entry");
    }
}

#[test]
fn every_link_leads_to_a_file() {
    let top = ["README.md", "CONTRIBUTING.md"].map(|name| root().join(name));
    for page in files(&root().join("docs"), "md").into_iter().chain(top) {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            assert!(page.with_file_name(target).exists(), "{} links to {target}", page.display());
        }
    }
}
