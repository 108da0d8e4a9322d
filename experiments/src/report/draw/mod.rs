//! Drawing tools that know nothing of any one figure.

mod canvas;
mod colours;
mod marks;
mod plot;

pub(super) use canvas::{Align, Canvas, Font, Rect, WIDTH};
pub(super) use colours::{GREY, HEAT_LEVELS, INK, NO_HEAT, Pen, WHITE, heat_colour, hex, tint};
pub(super) use plot::{Axis, Plot};
