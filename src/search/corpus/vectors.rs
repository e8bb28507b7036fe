//! The vectors of passages, in flat files. Each run of indexing adds one file.
//!
//! A row is a document (u64), a part (u32), a number of dimensions (u32), and that many floats (f32) of a unit vector.
//! All of them are little-endian. The rows are in the order of their keys, and so are the files by their names.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use tantivy::Directory;
use tantivy::directory::{MmapDirectory, OwnedBytes};

use super::passage::PassageKey;
use crate::error::{Context, Result, ensure};

const EXTENSION: &str = "vectors";
const ROW_HEADER_BYTES: usize = 16;
const FLOAT_BYTES: usize = size_of::<f32>();
/// A dot product keeps this many sums, which lets the compiler add them side by side.
const LANES: usize = 16;

pub(super) struct VectorWriter {
    file: BufWriter<File>,
}

impl VectorWriter {
    /// Creates a file that is named after the first document that it may hold.
    pub(super) fn create(folder: &Path, first_document: u64) -> Result<Self> {
        let path = folder.join(format!("{first_document}.{EXTENSION}"));
        // A file that has this name already is empty. It is shared with the previous version, so it must be unlinked
        // rather than written to.
        let _ = fs::remove_file(&path);
        Ok(Self { file: BufWriter::new(File::create(path)?) })
    }

    pub(super) fn add(&mut self, key: PassageKey, vector: &[f32]) -> Result<()> {
        let mut row = Vec::with_capacity(ROW_HEADER_BYTES + FLOAT_BYTES * vector.len());
        row.extend(key.document.to_le_bytes());
        row.extend(key.part.to_le_bytes());
        row.extend(u32::try_from(vector.len())?.to_le_bytes());
        for component in unit_vector(vector)? {
            row.extend(component.to_le_bytes());
        }
        self.file.write_all(&row)?;
        Ok(())
    }

    pub(super) fn finish(self) -> Result<()> {
        let file = self.file.into_inner().map_err(io::Error::from)?;
        file.sync_all()?;
        Ok(())
    }
}

pub(super) fn check_dimensions(own: usize, given: usize) -> Result<()> {
    ensure!(own == given, "the corpus has vectors of {own} numbers, and its embedder now gives {given}");
    Ok(())
}

pub(super) fn unit_vector(vector: &[f32]) -> Result<Vec<f32>> {
    let sum_of_squares: f32 = vector.iter().map(|x| x * x).sum();
    ensure!(!vector.is_empty() && sum_of_squares.is_finite(), "the embedder gave a vector that is empty or infinite");
    let norm = sum_of_squares.sqrt().max(f32::MIN_POSITIVE);
    Ok(vector.iter().map(|component| component / norm).collect())
}

#[derive(Clone, Copy)]
pub(super) struct VectorRow<'a> {
    /// This counts the rows before it, in all files. Files are only ever added, so it is the same in later versions.
    pub number: usize,
    pub key: PassageKey,
    floats: &'a [[u8; FLOAT_BYTES]],
}

impl<'a> VectorRow<'a> {
    fn parse(number: usize, row: &'a [u8]) -> Option<Self> {
        let (document, rest) = row.split_first_chunk()?;
        let (part, _) = rest.split_first_chunk()?;
        let key = PassageKey { document: u64::from_le_bytes(*document), part: u32::from_le_bytes(*part) };
        Some(Self { number, key, floats: row.get(ROW_HEADER_BYTES..)?.as_chunks().0 })
    }

    pub(super) fn components(self) -> impl Iterator<Item = f32> + use<'a> {
        self.floats.iter().map(|&bytes| f32::from_le_bytes(bytes))
    }

    pub(super) fn similarity(self, query: &[f32]) -> f32 {
        let (own_groups, own_rest) = self.floats.as_chunks::<LANES>();
        let (query_groups, query_rest) = query.as_chunks::<LANES>();
        let mut sums = [0.0; LANES];
        for (own, query) in own_groups.iter().zip(query_groups) {
            for lane in 0..LANES {
                sums[lane] += f32::from_le_bytes(own[lane]) * query[lane];
            }
        }
        let rest = own_rest.iter().zip(query_rest).map(|(&own, query)| f32::from_le_bytes(own) * query);
        sums.into_iter().chain(rest).sum()
    }
}

#[derive(Clone, Copy)]
pub(super) struct VectorMatch {
    pub similarity: f32,
    pub key: PassageKey,
}

/// Keeps the nearest of the passages that it is offered, with the nearest first.
pub(super) struct NearestPassages {
    limit: usize,
    pub matches: Vec<VectorMatch>,
}

impl NearestPassages {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, matches: Vec::new() }
    }

    /// The key breaks ties, so that the order of the rows does not matter.
    pub(super) fn scan<'a>(
        &mut self,
        rows: impl IntoIterator<Item = VectorRow<'a>>,
        query: &[f32],
        is_wanted: impl Fn(PassageKey) -> bool,
    ) {
        for row in rows {
            let found = VectorMatch { similarity: row.similarity(query), key: row.key };
            let ranks_before = |other: &VectorMatch| (-other.similarity, other.key) < (-found.similarity, found.key);
            let is_too_far = self.matches.len() == self.limit && self.matches.last().is_some_and(ranks_before);
            if !is_too_far && is_wanted(row.key) {
                self.matches.insert(self.matches.partition_point(ranks_before), found);
                self.matches.truncate(self.limit);
            }
        }
    }
}

/// The vector files of a version, mapped into memory. They also have rows for documents that were changed or removed.
pub(super) struct VectorFiles {
    pub dimensions: usize,
    files: Vec<VectorFile>,
}

struct VectorFile {
    /// The file holds no document with a lower id than this.
    first_document: u64,
    first_row: usize,
    bytes: OwnedBytes,
}

impl VectorFiles {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let directory = MmapDirectory::open(folder)?;
        let mut opened = Self { dimensions: 0, files: Vec::new() };
        for entry in folder.read_dir()? {
            let name = entry?.file_name();
            let name = Path::new(&name);
            if name.extension().is_none_or(|extension| extension != EXTENSION) {
                continue;
            }
            let bytes = directory.open_read(name).context("the vectors cannot be read")?.read_bytes()?;
            let Some(header) = bytes.first_chunk::<ROW_HEADER_BYTES>() else { continue };
            let dimensions = u32::from_le_bytes(*header.last_chunk().context("the vectors are damaged")?) as usize;
            if !opened.files.is_empty() {
                check_dimensions(opened.dimensions, dimensions)?;
            }
            opened.dimensions = dimensions;
            ensure!(bytes.len().is_multiple_of(opened.row_bytes()), "the vectors in {} are damaged", folder.display());
            let first_document =
                name.with_extension("").to_string_lossy().parse().context("a file of vectors is misnamed")?;
            opened.files.push(VectorFile { first_document, first_row: 0, bytes });
        }
        opened.files.sort_by_key(|file| file.first_document);
        let row_bytes = opened.row_bytes();
        let mut rows = 0;
        for file in &mut opened.files {
            file.first_row = rows;
            rows += file.bytes.len() / row_bytes;
        }
        Ok(opened)
    }

    fn row_bytes(&self) -> usize {
        ROW_HEADER_BYTES + FLOAT_BYTES * self.dimensions
    }

    /// Lists the rows of the files that were written after a document was indexed. Documents are numbered from 1.
    pub(super) fn rows_after(&self, document: u64) -> impl Iterator<Item = VectorRow<'_>> {
        let files = self.files.iter().filter(move |file| file.first_document > document);
        let rows = files.flat_map(|file| (file.first_row..).zip(file.bytes.chunks_exact(self.row_bytes())));
        rows.filter_map(|(number, row)| VectorRow::parse(number, row))
    }

    pub(super) fn row(&self, number: usize) -> Option<VectorRow<'_>> {
        let file = self.files.iter().rfind(|file| file.first_row <= number)?;
        VectorRow::parse(number, file.bytes.chunks_exact(self.row_bytes()).nth(number - file.first_row)?)
    }
}
