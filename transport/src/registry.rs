//! Policies by name.

use std::fmt;

use crate::Network;
use crate::policy::{Configured, Definition, ParameterDoc, Signal};
use crate::settings::{Choice, SettingsError, unknown};

/// The three kinds of policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `transport.lb`
    Balancer,
    /// `transport.cc`
    Control,
    /// `transport.credit`
    Credit,
}

impl Kind {
    /// Its key in the `[transport]` table.
    pub fn key(self) -> &'static str {
        match self {
            Self::Balancer => "lb",
            Self::Control => "cc",
            Self::Credit => "credit",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Balancer => "load balancer",
            Self::Control => "congestion control",
            Self::Credit => "credit scheduler",
        })
    }
}

/// One policy, for a listing.
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    /// What it is.
    pub kind: Kind,
    /// How a config names it.
    pub name: &'static str,
    /// What it does, in a line.
    pub summary: &'static str,
    /// What it cannot work without.
    pub needs: Vec<Signal>,
    /// What it takes.
    pub parameters: Vec<ParameterDoc>,
}

/// The policies that a config can name.
#[derive(Clone, Default)]
pub struct Registry {
    definitions: Vec<Definition>,
    preferred: Vec<&'static str>,
}

impl Registry {
    /// A registry without policies.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a policy, in place of any of the same kind and name.
    pub fn add(&mut self, definition: Definition) -> &mut Self {
        let Description { kind, name, .. } = definition.description;
        self.definitions.retain(|other| !other.is(kind, name));
        self.definitions.push(definition);
        self
    }

    /// Sets the defaults, best first. A config that names no balancer or no control gets the first
    /// of these whose needs its fabric meets.
    pub fn prefer(&mut self, names: &[&'static str]) -> &mut Self {
        self.preferred = names.to_vec();
        self
    }

    /// Every policy, in the order added.
    #[doc(hidden)]
    pub fn describe(&self) -> Vec<Description> {
        self.definitions.iter().map(|definition| definition.description.clone()).collect()
    }

    /// The same, as they were added.
    #[doc(hidden)]
    pub fn definitions(&self) -> &[Definition] {
        &self.definitions
    }

    pub(crate) fn configure(
        &self,
        kind: Kind,
        choice: Option<&Choice>,
        network: &Network,
    ) -> Result<Configured, SettingsError> {
        let fail = |message: String| SettingsError::new(kind.key(), message);
        let find =
            |name: &str| self.definitions.iter().find(|definition| definition.is(kind, name));
        let names = |usable_only: bool| -> Vec<&str> {
            let of_kind = self.definitions.iter().filter(|d| d.description.kind == kind);
            let listed = of_kind.filter(|d| !usable_only || d.lacks(network).is_none());
            let none = (kind == Kind::Credit).then_some(Choice::NO_CREDIT);
            none.into_iter().chain(listed.map(|d| d.description.name)).collect()
        };
        let Some(choice) = choice else {
            let mut preferred = self.preferred.iter().filter_map(|name| find(name));
            let definition = preferred.find(|definition| definition.lacks(network).is_none());
            let definition = definition.ok_or_else(|| fail(format!("name a {kind}")))?;
            return definition.configure(&Default::default());
        };
        let Some(definition) = find(&choice.name) else {
            let mut all = self.definitions.iter().map(|definition| &definition.description);
            return Err(fail(match all.find(|it| it.name.eq_ignore_ascii_case(&choice.name)) {
                Some(Description { name, kind: other, .. }) if *name != Choice::NO_CREDIT => {
                    format!(
                        "`{name}` is a {other}, not a {kind}; set transport.{} = \"{name}\"",
                        other.key()
                    )
                }
                _ => unknown(&kind.to_string(), &choice.name, &names(false)),
            }));
        };
        if let Some(signal) = definition.lacks(network) {
            let cure = match signal {
                Signal::Ecn => "set fabric.queue = \"ecn\"",
                Signal::Trimming => "set fabric.queue = \"trimming\"",
                Signal::Telemetry => "run it in the simulator",
            };
            return Err(fail(format!(
                "{} needs {signal}, which this fabric does not give; {cure}, or choose one of {}",
                definition.description.name,
                names(true).join(", ")
            )));
        }
        definition.configure(&choice.parameters)
    }
}

impl Definition {
    fn is(&self, kind: Kind, name: &str) -> bool {
        self.description.kind == kind && self.description.name.eq_ignore_ascii_case(name)
    }

    fn lacks(&self, network: &Network) -> Option<Signal> {
        self.description.needs.iter().copied().find(|&signal| !network.provides(signal))
    }
}
