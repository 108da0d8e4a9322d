//! What the fabric did to the packets of each job.

use spraynet_transport::packet::Marks;

use crate::JobId;

/// A packet counts when it arrives or is lost, so those in flight at the end are left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fates {
    /// Packets lost.
    pub drops: u64,
    /// Packets cut to their header.
    pub trims: u64,
    /// Packets given an ECN mark.
    pub marks: u64,
}

impl std::ops::AddAssign for Fates {
    fn add_assign(&mut self, other: Self) {
        self.drops += other.drops;
        self.trims += other.trims;
        self.marks += other.marks;
    }
}

#[derive(Default)]
pub(crate) struct FatesByJob(Vec<Fates>);

impl FatesByJob {
    #[inline]
    pub(crate) fn on_arrival(&mut self, job: JobId, marks: Marks) {
        if marks != Marks::NONE {
            self.count(job, marks);
        }
    }

    #[cold]
    pub(crate) fn on_loss(&mut self, job: JobId, marks: Marks) {
        self.count(job, marks).drops += 1;
    }

    pub(crate) fn of(&self, job: JobId) -> Fates {
        self.0.get(usize::from(job)).copied().unwrap_or_default()
    }

    fn count(&mut self, job: JobId, marks: Marks) -> &mut Fates {
        let job = usize::from(job);
        if job >= self.0.len() {
            self.0.resize(job + 1, Fates::default());
        }
        let fates = &mut self.0[job];
        fates.trims += u64::from(marks.has(Marks::TRIMMED));
        fates.marks += u64::from(marks.has(Marks::CONGESTED));
        fates
    }
}
