//! The figures of a report as PDF and PNG.

use std::fs;
use std::io::ErrorKind;
use std::sync::Arc;

use clap::Args;
use rayon::iter::{IntoParallelRefIterator, ParallelIterator};
use resvg::tiny_skia::{Pixmap, Transform};
use resvg::usvg::{Group, Node, Options, Tree, fontdb};
use spraynet_files::config::Problem;
use spraynet_files::results::{FigureFile, ResultFolder};

/// The figures are laid out for the widths of the first, which the next four share.
const FAMILIES: [&str; 7] =
    ["Helvetica", "Arial", "Liberation Sans", "Arimo", "Nimbus Sans", "Noto Sans", "DejaVu Sans"];
/// Pixels of a PNG file for each of the SVG's: 400 to the inch across two columns of a paper.
const SHARPNESS: f32 = 3.0;
/// Of the SVG's pixels to the inch, which makes a PDF page as wide as two such columns.
const DENSITY: f32 = 137.0;
const INSTALL: &str = "install one, such as Debian's fonts-liberation; the SVG files need none";

/// The forms of figures that are wanted beside SVG.
#[derive(Args, Clone, Copy)]
pub(crate) struct Formats {
    /// Also save each figure of the report as PDF
    #[arg(long)]
    pdf: bool,
    /// Also save each figure of the report as PNG
    #[arg(long)]
    png: bool,
}

/// Turns figures into the formats that were asked for, if any.
pub(crate) struct Exporter {
    formats: Formats,
    options: Options<'static>,
}

impl Formats {
    /// The flags that ask for the same.
    pub(crate) fn flags(self) -> impl Iterator<Item = &'static str> {
        self.pdf.then_some("--pdf").into_iter().chain(self.png.then_some("--png"))
    }

    /// Finds a font, which is best done before anything runs.
    pub(crate) fn exporter(self) -> Result<Exporter, Problem> {
        let mut fonts = fontdb::Database::new();
        if let Some(flag) = self.flags().next() {
            fonts.load_system_fonts();
            let installed = || fonts.faces().flat_map(|face| &face.families).map(|it| &*it.0);
            let liked = FAMILIES.into_iter().find(|&family| installed().any(|it| it == family));
            let family = liked.or(installed().min()).map(str::to_owned).ok_or_else(|| {
                Problem::new(format!("{flag} needs a font, and this machine has none"))
                    .cure(INSTALL)
            })?;
            fonts.set_sans_serif_family(family);
        }
        Ok(Exporter {
            formats: self,
            options: Options { fontdb: Arc::new(fonts), ..Options::default() },
        })
    }
}

impl Exporter {
    /// Converts the figures beside the folder's report.
    pub(crate) fn export(&self, folder: &ResultFolder) -> Result<(), Problem> {
        if self.formats.flags().next().is_none() {
            return Ok(());
        }
        let each = FigureFile::ALL.par_iter().map(|&file| self.export_one(folder, file));
        each.collect::<Vec<_>>().into_iter().collect()
    }

    fn export_one(&self, folder: &ResultFolder, file: FigureFile) -> Result<(), Problem> {
        let path = folder.path().join(file.name());
        let failed = |cause: &dyn std::fmt::Display| {
            Problem::new(format!("cannot convert `{}`: {cause}", path.display()))
        };
        let svg = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            read => read.map_err(|error| failed(&error))?,
        };
        let tree = Tree::from_str(&svg, &self.options).map_err(|error| failed(&error))?;
        if let Some(text) = without_glyph(tree.root()) {
            return Err(failed(&format!("no font on this machine has `{text}`")).cure(INSTALL));
        }
        let save = |extension, bytes: Vec<u8>| {
            folder.write_figure_as(file, extension, &bytes).map_err(Problem::new)
        };
        if self.formats.pdf {
            let pdf =
                svg2pdf::to_pdf(&tree, Default::default(), svg2pdf::PageOptions { dpi: DENSITY });
            save("pdf", pdf.map_err(|error| failed(&error))?)?;
        }
        if self.formats.png {
            let [width, height] =
                [tree.size().width(), tree.size().height()].map(|it| (it * SHARPNESS) as u32);
            let mut pixels =
                Pixmap::new(width, height).ok_or_else(|| failed(&"it is too large"))?;
            resvg::render(&tree, Transform::from_scale(SHARPNESS, SHARPNESS), &mut pixels.as_mut());
            save("png", pixels.encode_png().map_err(|error| failed(&error))?)?;
        }
        Ok(())
    }
}

/// A character that would come out as an empty box.
fn without_glyph(group: &Group) -> Option<&str> {
    group.children().iter().find_map(|node| match node {
        Node::Group(group) => without_glyph(group),
        Node::Text(text) => {
            let mut glyphs = text.layouted().iter().flat_map(|span| &span.positioned_glyphs);
            glyphs.find(|glyph| glyph.id.0 == 0).map(|glyph| glyph.text.as_str())
        }
        _ => None,
    })
}
