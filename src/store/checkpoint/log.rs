//! The file of one conversation: a version line, then one checksummed frame per checkpoint, only ever appended.
//!
//! A frame is its checksum (8 bytes), the lengths of its record and of its data (4 each, all little-endian), the record
//! as JSON, and the chunks that no earlier frame holds. A frame that is cut short or damaged ends the file.
//!
//! The checksum is built on XXH3. Chunks are numbered from 0 in the order of the file, and a record gives its request
//! as runs of them. So a file grows only with what is new. Frames are not synced, and a power cut may lose the latest.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::unix::fs::FileExt;

use bytes::Buf;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::CheckpointSummary;
use super::chunk::chunks;
use crate::conversation::Fingerprint;

const VERSION_LINE: &[u8] = b"loopfuse checkpoints 1\n";
const HEADER_BYTES: u64 = 16;

/// A chunk's place among the file's chunks, from 0.
type ChunkNumber = usize;

/// A stretch of a request, as a start and a count of chunks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Run {
    /// Taken from the request of the frame before, by position in it.
    Previous(usize, usize),
    /// Taken from the file, by number.
    Chunks(ChunkNumber, usize),
}

#[derive(Serialize, Deserialize)]
struct FrameRecord {
    summary: CheckpointSummary,
    /// The lengths of the chunks in this frame's data.
    lengths: Vec<usize>,
    request: Vec<Run>,
}

/// Reads frames for as long as they are whole.
struct Frames<'a> {
    reader: BufReader<&'a File>,
    /// Where the last whole frame ends.
    end: u64,
}

impl<'a> Frames<'a> {
    fn new(mut file: &'a File) -> io::Result<Self> {
        file.rewind()?;
        let mut frames = Self { reader: BufReader::new(file), end: 0 };
        let line = frames.read(VERSION_LINE.len() as u64)?;
        if !VERSION_LINE.starts_with(&line) {
            return Err(io::Error::other("the file is not in checkpoint format 1"));
        }
        if line == VERSION_LINE {
            frames.end = line.len() as u64;
        }
        Ok(frames)
    }

    /// The next record and its data.
    fn next(&mut self) -> io::Result<Option<(FrameRecord, Vec<u8>)>> {
        let header = self.read(HEADER_BYTES)?;
        let mut fields = header.as_slice();
        let (Ok(sum), Ok(json), Ok(data)) = (fields.try_get_u64_le(), fields.try_get_u32_le(), fields.try_get_u32_le())
        else {
            return Ok(None);
        };
        let (json, data) = (self.read(json.into())?, self.read(data.into())?);
        if checksum(&json, &data) != sum {
            return Ok(None);
        }
        let record: FrameRecord = serde_json::from_slice(&json)?;
        if record.lengths.iter().sum::<usize>() != data.len() {
            return Err(damaged());
        }
        self.end += (header.len() + json.len() + data.len()) as u64;
        Ok(Some((record, data)))
    }

    /// Grows with what is there, so that a damaged length cannot ask for gigabytes.
    fn read(&mut self, most: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader.by_ref().take(most).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

fn checksum(json: &[u8], data: &[u8]) -> u64 {
    Fingerprint::of(json).and(data).0
}

fn damaged() -> io::Error {
    io::Error::other("a checkpoint refers to data that the file lacks")
}

/// The chunks that `runs` stand for, after the request `previous`, in a file that has `stored` chunks.
fn expand(runs: &[Run], previous: &[ChunkNumber], stored: usize) -> io::Result<Vec<ChunkNumber>> {
    let mut request = Vec::with_capacity(previous.len());
    for run in runs {
        match *run {
            Run::Previous(start, count) => {
                request.extend(previous.get(start..start.saturating_add(count)).ok_or_else(damaged)?);
            }
            Run::Chunks(first, count) if first.saturating_add(count) <= stored => request.extend(first..first + count),
            Run::Chunks(..) => return Err(damaged()),
        }
    }
    Ok(request)
}

/// The inverse of [`expand`]. Its length follows the number of edits, not the size of the request.
fn contract(request: &[ChunkNumber], previous: &[ChunkNumber]) -> Vec<Run> {
    let first_places: HashMap<_, _> = previous.iter().enumerate().rev().map(|(place, chunk)| (chunk, place)).collect();
    let mut runs = Vec::new();
    for chunk in request {
        match runs.last_mut() {
            Some(Run::Previous(start, count)) if previous.get(*start + *count) == Some(chunk) => *count += 1,
            Some(Run::Chunks(first, count)) if *first + *count == *chunk => *count += 1,
            _ => runs.push(first_places.get(chunk).map_or(Run::Chunks(*chunk, 1), |place| Run::Previous(*place, 1))),
        }
    }
    runs
}

/// The summaries of a file's checkpoints, oldest first.
pub fn summaries(file: &File) -> io::Result<Vec<CheckpointSummary>> {
    let mut frames = Frames::new(file)?;
    std::iter::from_fn(|| frames.next().transpose()).map(|frame| Ok(frame?.0.summary)).collect()
}

/// The request of the checkpoint at `index` among the [`summaries`], byte for byte.
pub fn request(file: &File, index: usize) -> io::Result<Vec<u8>> {
    let mut frames = Frames::new(file)?;
    let mut extents = Vec::new();
    let mut request = Vec::new();
    for _ in 0..=index {
        let (record, data) = frames.next()?.ok_or_else(damaged)?;
        let mut offset = frames.end - data.len() as u64;
        for length in record.lengths {
            extents.push((offset, length));
            offset += length as u64;
        }
        request = expand(&record.request, &request, extents.len())?;
    }
    let mut body = Vec::new();
    for (offset, length) in request.into_iter().map(|chunk| extents[chunk]) {
        let start = body.len();
        body.resize(start + length, 0);
        file.read_exact_at(&mut body[start..], offset)?;
    }
    Ok(body)
}

/// What a writer must know of a file to add to it.
#[derive(Default)]
pub struct Appender {
    numbers: HashMap<u128, ChunkNumber>,
    previous: Vec<ChunkNumber>,
    /// The length of the file.
    pub end: u64,
}

impl Appender {
    /// Reads `file`, and cuts off what a write that was interrupted left at its end.
    pub fn open(file: &File) -> io::Result<Self> {
        let mut appender = Self::default();
        let mut frames = Frames::new(file)?;
        while let Some((record, data)) = frames.next()? {
            let mut data = data.as_slice();
            for length in record.lengths {
                appender.number(data.split_off(..length).ok_or_else(damaged)?);
            }
            appender.previous = expand(&record.request, &appender.previous, appender.numbers.len())?;
        }
        appender.end = frames.end;
        file.set_len(frames.end)?;
        Ok(appender)
    }

    /// Adds a checkpoint. After an error the file must be opened anew, which is why this takes `self`.
    pub fn append(mut self, mut file: impl Write, summary: CheckpointSummary, body: &[u8]) -> io::Result<Self> {
        let (mut request, mut lengths, mut data) = (Vec::new(), Vec::new(), Vec::new());
        for chunk in chunks(body) {
            let stored = self.numbers.len();
            request.push(self.number(chunk));
            if self.numbers.len() > stored {
                lengths.push(chunk.len());
                data.extend_from_slice(chunk);
            }
        }
        let json = serde_json::to_vec(&FrameRecord { summary, lengths, request: contract(&request, &self.previous) })?;
        let length = |bytes: &[u8]| u32::try_from(bytes.len()).map(u32::to_le_bytes).map_err(io::Error::other);
        let version = if self.end == 0 { VERSION_LINE } else { b"" };
        let sum = checksum(&json, &data).to_le_bytes();
        let frame = [version, &sum, &length(&json)?, &length(&data)?, &json, &data].concat();
        file.write_all(&frame)?;
        self.end += frame.len() as u64;
        self.previous = request;
        Ok(self)
    }

    /// The memory that this holds.
    pub fn weight(&self) -> usize {
        self.numbers.capacity() * size_of::<(u128, ChunkNumber)>() + self.previous.capacity() * size_of::<ChunkNumber>()
    }

    /// The number of `chunk`: the next free one, if the file lacks it.
    fn number(&mut self, chunk: &[u8]) -> ChunkNumber {
        let next = self.numbers.len();
        *self.numbers.entry(XxHash3_128::oneshot(chunk)).or_insert(next)
    }
}
