//! Prints the path of a pinned program, and installs it first if need be: `tool helm`.

use anyhow::{Context, Result};

fn main() -> Result<()> {
    let name = std::env::args().nth(1).context("usage: tool NAME")?;
    println!("{}", nfd_test_cluster::tool(&name)?.display());
    Ok(())
}
