//! All-reduce in three passes: reduce-scatter inside each host, all-reduce between the ranks that
//! then hold the same part, and all-gather inside each host.

use std::sync::Arc;

use super::pieces::Span;
use super::ring::{Pass, Seat, View};
use super::rings::Ring;
use super::{Kind, Slicing};
use crate::Rank;
use crate::schedule::blocks::{Buffer, Peer, Program, Steps, Tally};

/// The ranks stand in a grid, with a host or an even part of one in each row.
#[derive(Debug)]
pub(super) struct Hierarchical {
    pub(super) size: u64,
    /// Row by row.
    pub(super) grid: Ring,
    /// Rows and columns have two ranks or more.
    pub(super) columns: u32,
    pub(super) channels: u32,
    pub(super) slicing: Slicing,
}

impl Hierarchical {
    fn rows(&self) -> u32 {
        self.grid.len() / self.columns
    }

    fn of_column(&self, channel: u32, column: u32) -> Span {
        Span::whole(self.size).part(self.channels, channel).part(self.columns, column)
    }

    fn along_row(&self, kind: Kind, channel: u32) -> Pass {
        let longest = self.of_column(channel, 0).len;
        Pass { kind, ranks: self.columns, longest, slicing: self.slicing }
    }

    fn along_column(&self, region: Span) -> Pass {
        let (ranks, slicing) = (self.rows(), self.slicing);
        Pass { kind: Kind::AllReduce, ranks, longest: region.part(ranks, 0).len, slicing }
    }
}

impl Program for Hierarchical {
    fn ranks(&self) -> u32 {
        self.grid.len()
    }

    fn blocks(&self, _: Rank) -> u32 {
        self.channels
    }

    fn steps(self: Arc<Self>, rank: Rank, channel: u32) -> Steps {
        let (rows, columns, position) = (self.rows(), self.columns, self.grid.position(rank));
        let (row, column) = (position / columns, position % columns);
        let peer = |row: u32, column: u32| Peer {
            rank: self.grid.rank(row % rows * columns + column % columns),
            channel,
        };
        let output = View::whole(Buffer::Output);
        let seat = |position, previous, next| Seat {
            position,
            previous,
            next,
            source: output,
            target: output,
        };
        let in_row = seat(column, peer(row, column + columns - 1), peer(row, column + 1));
        let in_column = seat(row, peer(row + rows - 1, column), peer(row + 1, column));

        let (all, own) =
            (Span::whole(self.size).part(self.channels, channel), self.of_column(channel, column));
        let of_column = move |column| all.part(columns, column);
        let from_input = Seat { source: View::whole(Buffer::Input), ..in_row };
        let scatter = self.along_row(Kind::ReduceScatter, channel).steps(from_input, of_column);
        let reduce = self.along_column(own).steps(in_column, move |row| own.part(rows, row));
        let gather = self.along_row(Kind::AllGather, channel).steps(in_row, of_column);
        Box::new(scatter.chain(reduce).chain(gather))
    }

    fn window(&self) -> u32 {
        self.slicing.window()
    }

    fn census(self: Arc<Self>, tally: Tally) {
        for channel in 0..self.channels {
            for region in (0..self.columns).map(|column| self.of_column(channel, column)) {
                // The two passes along a row send as much as one all-reduce.
                self.along_row(Kind::AllReduce, channel).count(region, self.rows(), tally);
                for row in 0..self.rows() {
                    self.along_column(region).count(region.part(self.rows(), row), 1, tally);
                }
            }
        }
    }
}
