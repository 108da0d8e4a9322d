//! The policies' parts at the receiver: observers, and the account with the credit scheduler.

use super::Setting;
use crate::endpoint::Commons;
use crate::packet::{Ack, Data};
use crate::policy::{EndpointContext, Factory, Hop, Observer, Seen, SenderId, Shared};

pub(super) struct Hooks {
    observers: [Option<Box<dyn Observer>>; 2],
    demand: u64,
    granted: u64,
    /// Of the last data packet.
    pub(super) hops: Vec<Hop>,
}

impl Hooks {
    /// `None` if the policies live at the sender alone.
    pub(super) fn new(setting: Setting, commons: &mut Commons) -> Option<Box<Self>> {
        let profile = setting.profile;
        let mut cx = context(setting, &mut commons.shared);
        if let Some(Factory::Credit(build)) = profile.credit.as_ref().map(|credit| &credit.factory)
        {
            commons.scheduler.get_or_insert_with(|| build(&mut cx));
        }
        let observers = [&profile.balancer, &profile.control]
            .map(|policy| policy.definition.observer.as_ref().map(|build| build(&mut cx)));
        let is_needed =
            profile.credit.is_some() || profile.telemetry || observers.iter().any(Option::is_some);
        is_needed.then(|| Box::new(Self { observers, demand: 0, granted: 0, hops: Vec::new() }))
    }

    pub(super) fn on_data(
        &mut self,
        setting: Setting,
        data: &Data,
        seen: &Seen,
        commons: &mut Commons,
    ) {
        let notes = data.notes.split(setting.profile.data_note_bytes);
        for (observer, note) in self.observers.iter_mut().zip(notes) {
            if let Some(observer) = observer {
                observer.on_data(&mut context(setting, &mut commons.shared), seen, note);
            }
        }
        self.on_demand(setting, data.demand, Some(seen), commons);
    }

    pub(super) fn on_demand(
        &mut self,
        setting: Setting,
        demand: u64,
        seen: Option<&Seen>,
        commons: &mut Commons,
    ) {
        if let Some(scheduler) = commons.scheduler.as_mut().filter(|_| demand != 0) {
            self.demand = self.demand.max(demand);
            let (sender, wanted) =
                (SenderId(setting.agreement.id.0), self.demand.saturating_sub(self.granted));
            scheduler.on_demand(&mut context(setting, &mut commons.shared), sender, wanted, seen);
        }
    }

    pub(super) fn spare_credit(&self, demand: u64) -> u64 {
        self.granted.saturating_sub(self.demand.max(demand))
    }

    pub(super) fn grant(&mut self, bytes: u64) {
        self.granted = self.granted.saturating_add(bytes);
    }

    /// Adds the credit and the observers' notes to an ACK.
    pub(super) fn complete(&mut self, setting: Setting, ack: &mut Ack, commons: &mut Commons) {
        ack.credit = self.granted;
        for (observer, width) in self.observers.iter_mut().zip(setting.profile.ack_note_bytes) {
            if let Some(observer) = observer {
                ack.notes.push(observer.note(&mut context(setting, &mut commons.shared)), width);
            }
        }
    }
}

fn context<'a>(setting: Setting<'a>, shared: &'a mut Shared) -> EndpointContext<'a> {
    let Setting { now, profile, agreement } = setting;
    EndpointContext { now, profile, agreement, shared }
}
