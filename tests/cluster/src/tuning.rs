//! How the control plane is set up for its load.

/// What a cluster is for.
#[derive(Clone, Copy)]
pub enum Tuning {
    /// Several small clusters share the cores, and their CPU time is most of the time of `make test`.
    Test,
    /// One cluster has thousands of nodes, and must fit into the memory of a small machine.
    Benchmark,
    /// The same for a smaller machine, at the price of more time spent in Go's collector.
    LightBenchmark,
}

impl Tuning {
    pub fn api_server_flags(self) -> &'static [&'static str] {
        match self {
            Self::Test => &[
                // With these two, a watch of nodes can resume after a restart without missing an event.
                "--watch-cache-sizes=nodes#0",
                "--etcd-compaction-interval=0",
                // It costs time on every request. The tests of throttling use a proxy.
                "--enable-priority-and-fairness=false",
            ],
            Self::Benchmark | Self::LightBenchmark => &[],
        }
    }

    /// The settings of Go's runtime for one server.
    pub fn go_variables(self, server: &str) -> Vec<(&'static str, &'static str)> {
        // Go's collector would otherwise take much of the CPU time of a start.
        let collect_rarely = ("GOGC", "200");
        match (self, server) {
            // A second thread would mostly spin while it looks for work.
            (Self::Test, _) => vec![collect_rarely, ("GOMAXPROCS", "1")],
            (Self::Benchmark, "kube-apiserver") => vec![collect_rarely, ("GOMEMLIMIT", "7680MiB")],
            (Self::Benchmark, "kube-controller-manager") => vec![collect_rarely, ("GOMEMLIMIT", "2816MiB")],
            (Self::Benchmark, "kube-scheduler") => vec![collect_rarely, ("GOMEMLIMIT", "1400MiB")],
            // This etcd's Go is too old for a limit.
            (Self::Benchmark | Self::LightBenchmark, _) => vec![("GOGC", "50")],
        }
    }
}
