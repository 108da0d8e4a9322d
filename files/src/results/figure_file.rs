//! The names of the figures in a result folder.

macro_rules! figure_files {
    ($($(#[$doc:meta])* $variant:ident = $stem:literal,)*) => {
        /// The pictures that a run, or the folder as a whole, can have.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum FigureFile {
            $($(#[$doc])* $variant,)*
        }

        impl FigureFile {
            /// Every one.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name of its files, without an extension.
            pub fn stem(self) -> &'static str {
                match self {
                    $(Self::$variant => $stem,)*
                }
            }

            /// The name of its SVG file.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => concat!($stem, ".svg"),)*
                }
            }
        }
    };
}

figure_files! {
    /// Policies by workload.
    Comparison = "comparison",
    /// Goodput against loss or failed links.
    Goodput = "goodput",
    /// Results against each swept number.
    Sensitivity = "sensitivity",
    /// Bus bandwidth against size.
    Bandwidth = "bandwidth",
    /// Slowdown against flow size.
    Slowdowns = "slowdowns",
    /// The uplinks of one switch across a fault.
    Failure = "failure",
    /// Utilization of links over time.
    Utilization = "utilization",
    /// The queue of each uplink over time.
    UplinkQueues = "uplink_queues",
    /// The uplinks of one switch over time.
    Uplinks = "uplinks",
    /// The deepest queue over time.
    Queues = "queues",
    /// The distribution of completion times.
    Completion = "completion",
    /// How unevenly uplinks are loaded.
    Imbalance = "imbalance",
    /// Drops, resends and control packets.
    Packets = "packets",
    /// The rates of the watched connections over time.
    Rates = "rates",
    /// The fabric, coloured by load.
    Fabric = "fabric",
    /// Bytes per path.
    Paths = "paths",
    /// Bytes, round trips, marks and resends per path over time.
    PathSeries = "path_series",
    /// Published values over time.
    Published = "published",
    /// All processes of real jobs over time.
    Processes = "processes",
}
