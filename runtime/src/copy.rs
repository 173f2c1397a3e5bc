//! Moving bytes outside a recording: into mapped memory, and to and from device buffers through bounded staging.

use std::num::NonZero;
use std::sync::{Mutex, OnceLock};
use std::thread;

use latite_ir::{DType, Tensor};

use crate::vulkan::{Barrier, Buffer, Commands, Purpose, Transfer};
use crate::{Error, Result, lock};

const STAGING_BYTES: u64 = 32 << 20;
/// Copying this much takes several times longer than starting a thread.
const BYTES_PER_THREAD: usize = 2 << 20;
/// More do not move memory any faster.
const COPY_THREADS: usize = 8;

/// Does `work` on each item, on this thread and on others up to `most` in all.
pub(crate) fn in_parallel<T>(most: usize, items: impl Iterator<Item = T> + Send, work: impl Fn(T) + Sync) {
    static CORES: OnceLock<usize> = OnceLock::new();
    let cores = *CORES.get_or_init(|| thread::available_parallelism().map_or(1, NonZero::get));
    let items = Mutex::new(items);
    let drain = || std::iter::from_fn(|| lock(&items).next()).for_each(&work);
    thread::scope(|scope| {
        for _ in 1..most.min(cores) {
            // If the system has no thread to give, this one does the work. Shader compilers recurse deeply.
            drop(thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, drain));
        }
        drain();
    });
}

pub(crate) fn bytes(to: &mut [u8], from: &[u8]) {
    let threads = (from.len() / BYTES_PER_THREAD).min(COPY_THREADS);
    if threads < 2 {
        return to.copy_from_slice(from);
    }
    let piece = BYTES_PER_THREAD / 4;
    in_parallel(threads, to.chunks_mut(piece).zip(from.chunks(piece)), |(to, from)| to.copy_from_slice(from));
}

/// Like [`bytes`], and turns every true bool into 1.
pub(crate) fn elements(to: &mut [u8], from: &[u8], dtype: DType) {
    if dtype == DType::Bool {
        to.iter_mut().zip(from).for_each(|(to, &from)| *to = u8::from(from != 0));
    } else {
        bytes(to, from);
    }
}

/// What becomes of the bytes that an upload does not cover.
#[derive(PartialEq, Eq)]
pub(crate) enum Rest {
    Zeroed,
    Kept,
}

/// `contents` in pieces that are not empty, and fit the staging memory.
fn pieces(contents: &[(u64, impl AsRef<[u8]>)]) -> impl Iterator<Item = (u64, &[u8])> {
    let most = STAGING_BYTES as usize;
    contents.iter().flat_map(move |(offset, bytes)| (*offset..).step_by(most).zip(bytes.as_ref().chunks(most)))
}

/// Like [`upload_in_batches`] with the rest zeroed, for a mapped buffer and contents in ascending order.
pub(crate) fn fill(buffer: &mut Buffer, contents: &[(u64, impl AsRef<[u8]>)], after_batch: impl Fn()) -> Result<()> {
    let (mut end, mut batch_start) = (0, 0);
    for (offset, piece) in pieces(contents) {
        buffer.write(end, (offset - end) as usize).fill(0);
        bytes(buffer.write(offset, piece.len()), piece);
        end = offset + piece.len() as u64;
        if end - batch_start >= STAGING_BYTES {
            after_batch();
            batch_start = end;
        }
    }
    after_batch();
    buffer.write(end, (buffer.padded_bytes() - end) as usize).fill(0);
    buffer.flush()
}

/// Writes `contents` to a device buffer. They are `(offset, bytes)` inside it, and do not overlap.
pub(crate) fn upload(buffer: &Buffer, contents: &[(u64, &[u8])], rest: Rest) -> Result<()> {
    upload_in_batches(buffer, contents, rest, || {})
}

/// Like [`upload`], and calls `after_batch` whenever some tens of megabytes, or the last, have been read.
pub(crate) fn upload_in_batches(
    buffer: &Buffer,
    contents: &[(u64, impl AsRef<[u8]>)],
    rest: Rest,
    after_batch: impl Fn(),
) -> Result<()> {
    let gpu = buffer.gpu();
    let total: u64 = contents.iter().map(|(_, bytes)| bytes.as_ref().len() as u64).sum();
    let mut staging = Buffer::new(gpu, total.min(STAGING_BYTES), Purpose::Staging)?;
    let (mut pieces, mut zeroed) = (pieces(contents).peekable(), rest == Rest::Kept);
    while !zeroed || pieces.peek().is_some() {
        let (mut used, mut copies) = (0, Vec::new());
        while let Some((offset, piece)) = pieces.next_if(|(_, piece)| used + piece.len() as u64 <= STAGING_BYTES) {
            bytes(staging.write(used, piece.len()), piece);
            copies.push(Transfer::Copy { from: staging.at(used), to: buffer.at(offset), bytes: piece.len() as u64 });
            used += piece.len() as u64;
        }
        after_batch();
        staging.flush()?;
        Commands::run_once(gpu, |commands| {
            if !zeroed {
                commands.transfer(Transfer::Zero { to: buffer.at(0), bytes: buffer.padded_bytes() });
                commands.barrier(Barrier::AfterUpload);
            }
            copies.into_iter().for_each(|copy| commands.transfer(copy));
            commands.barrier(Barrier::AfterUpload);
        })?;
        zeroed = true;
    }
    gpu.instance.check()
}

/// Reads the tensor that lies at `offset` in a device buffer.
pub(crate) fn download(buffer: &Buffer, offset: u64, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    download_start(buffer, offset, u64::MAX, dtype, shape)
}

/// Like [`download`], where the buffer has no more than the first `held` bytes, and the rest are zeros.
pub(crate) fn download_start(buffer: &Buffer, offset: u64, held: u64, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let length = if shape.contains(&0) { 0 } else { shape.iter().product::<usize>() * dtype.size() };
    let held = held.min(length as u64) as usize;
    let mut staging = Buffer::new(buffer.gpu(), STAGING_BYTES.min(held as u64), Purpose::Staging)?;
    let mut data = Vec::new();
    data.try_reserve_exact(length).map_err(|_| Error::OutOfMemory(format!("copying {length} bytes to the host")))?;
    while data.len() < held {
        let (from, count) = (buffer.at(offset + data.len() as u64), (held - data.len()).min(STAGING_BYTES as usize));
        Commands::run_once(buffer.gpu(), |commands| {
            commands.transfer(Transfer::Copy { from, to: staging.at(0), bytes: count as u64 });
            commands.barrier(Barrier::TransferToHost);
        })?;
        staging.invalidate()?;
        data.extend_from_slice(staging.read(0, count));
    }
    buffer.gpu().instance.check()?;
    data.resize(length, 0);
    Tensor::new(dtype, shape, data).map_err(Error::malformed)
}
