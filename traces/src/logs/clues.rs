//! Which collective an nccl-tests log is of. Only newer versions say.

/// What the largest row says about the collective.
#[derive(Clone, Copy)]
pub(super) struct Clues {
    pub(super) algbw: f64,
    pub(super) busbw: f64,
    /// Whether the header has a `redop` column, if there is a header.
    pub(super) has_reduction_column: Option<bool>,
    /// Whether anything stands between the element type and the time.
    pub(super) has_labels: bool,
    pub(super) reduces: bool,
    pub(super) has_root: bool,
    /// Whether wrong elements were counted out of place, and in place.
    pub(super) is_checked: [Option<bool>; 2],
}

impl Clues {
    /// The collective, if only one fits.
    pub(super) fn name(self, ranks: u32) -> Option<&'static str> {
        let Self { reduces, has_root, is_checked, .. } = self;
        let share = f64::from(ranks.saturating_sub(1)) / f64::from(ranks.max(1));
        // Neither all-to-all nor send/receive checks its results in place.
        let may_check_in_place = is_checked != [Some(true), Some(false)];
        let may_skip_in_place = is_checked[1] != Some(true);
        // Old all-to-alls head a `redop` column and leave it blank. Old all-gathers have none.
        let has_blank_column = self.has_reduction_column == Some(true) && !self.has_labels;
        let lacks_column = self.has_reduction_column == Some(false);
        let is_plain = !reduces && !has_root;
        let candidates = [
            ("allreduce", 2.0 * share, reduces && !has_root && may_check_in_place),
            ("reducescatter", share, reduces && !has_root && may_check_in_place),
            ("allgather", share, is_plain && may_check_in_place && !has_blank_column),
            ("alltoall", share, is_plain && may_skip_in_place && !lacks_column),
            ("reduce", 1.0, reduces && has_root),
            ("broadcast", 1.0, !reduces && has_root),
            ("sendrecv", 1.0, !has_root && may_skip_in_place),
            ("gather", share, !reduces && has_root),
            ("scatter", share, !reduces && has_root),
        ];
        let mut fitting = candidates.into_iter().filter(|&(_, factor, fits)| {
            fits && (self.algbw * factor - self.busbw).abs() <= 0.016 + 0.002 * self.busbw
        });
        let (name, ..) = fitting.next()?;
        fitting.next().is_none().then_some(name)
    }
}
