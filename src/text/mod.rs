//! Text from files, users and models: reading it, cutting it, keeping it inert, comparing it, and wording messages.

mod cut;
pub(crate) mod diff;
mod encoding;
mod inert;
pub(crate) mod json;
mod line_endings;
mod normalise;
pub(crate) mod numbers;
mod patterns;
mod replace;
pub(crate) mod shingles;
mod wording;

pub(crate) use self::cut::{clip, one_line};
pub(crate) use self::encoding::{NOT_TEXT, decode, decoding_reader, read_bytes, read_file, read_lines};
pub(crate) use self::inert::{fence, is_invisible, printable, shell_word, slug};
pub(crate) use self::line_endings::with_line_endings_of;
pub(crate) use self::normalise::{composed, folded, unix_lines};
pub(crate) use self::patterns::pattern;
pub(crate) use self::replace::replace_once;
pub(crate) use self::wording::{count, format_time, nearest};
