//! NFD's pods and the nodes that they run on: their health, the nodes left out, and other NFDs.

pub mod coverage;
pub mod excuse;
pub mod first_master;
pub mod health;
pub mod neighbours;
pub mod orphans;
pub mod pod_index;
pub mod topology;
