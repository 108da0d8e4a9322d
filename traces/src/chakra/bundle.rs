//! The files of all ranks as one text, which is how a result folder stores a trace and how the
//! workers of a real run get it. After the header, each line has a file in Base64 and its name.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::text::{ParseError, raw_lines};

const HEADER: &str = "spraynet chakra bundle 1";

/// Whether `text` is a bundle.
pub fn looks_like_bundle(text: &str) -> bool {
    text.starts_with(HEADER)
}

/// A bundle that is being made.
#[derive(Debug)]
pub struct Bundle(String);

impl Default for Bundle {
    fn default() -> Self {
        Self(format!("{HEADER}\n"))
    }
}

impl Bundle {
    /// Adds the file of the next rank, as it is on disk.
    pub fn add(&mut self, name: &str, content: &[u8]) {
        BASE64_STANDARD.encode_string(content, &mut self.0);
        self.0 += &format!(" {}\n", name.replace(char::is_control, "?"));
    }

    /// What [`parse_chakra`](super::parse_chakra) reads.
    pub fn into_text(self) -> String {
        self.0
    }
}

pub(super) struct File<'a> {
    pub(super) name: &'a str,
    encoded: &'a str,
}

/// By rank.
pub(super) fn files(text: &str) -> Result<Vec<File<'_>>, ParseError> {
    let lines = raw_lines(text).skip(1).filter(|(_, line)| !line.trim().is_empty());
    let files = lines.map(|(_, line)| {
        let (encoded, name) = line.trim_end().split_once(' ').ok_or_else(damaged)?;
        Ok(File { name, encoded })
    });
    files.collect()
}

impl File<'_> {
    pub(super) fn content(&self) -> Result<Vec<u8>, ParseError> {
        BASE64_STANDARD.decode(self.encoded).map_err(|_| damaged())
    }
}

fn damaged() -> ParseError {
    ParseError::in_file("this stored copy of a Chakra trace is damaged; name the original files")
}
