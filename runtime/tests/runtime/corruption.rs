//! Damaged and malformed programs never reach the driver.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};

use latite_ir::{Atom, DType, Dim};
use latite_runtime::ProgramFile;
use latite_schema::{Attachment, Error, MAX_EXPRESSION_DEPTH, Place, Pool, Slot};
use pretty_assertions::assert_eq;
use xxhash_rust::xxh3::xxh3_64;

use crate::kit::*;

fn sample() -> Kit {
    let n = size("n", 1, Some(99));
    let mut kit = lookup(&(&n + (&n * &n).modulo(&7.into()).minimum(&n).maximum(&n.floor_div(&3.into()))), false);
    kit.program.attachments.push(Attachment { name: "table.bin".into(), blob: 0 });
    kit
}

/// A number below `limit` that depends only on `seed`.
fn pick(seed: (usize, usize), limit: usize) -> usize {
    xxh3_64(format!("{seed:?}").as_bytes()) as usize % limit
}

#[test]
fn a_program_reads_back_as_it_was_written_and_writes_the_same_bytes() {
    for kit in [sample(), textured(8, &size("n", 0, None))] {
        let file = kit.file();
        assert_eq!(file.program(), &kit.program);
        assert!((0..).zip(&kit.blobs).all(|(index, blob)| file.blob(index) == blob[..]));
        assert_eq!(kit.try_bytes().unwrap(), kit.try_bytes().unwrap());
    }
}

#[test]
fn an_attachment_is_found_by_name() {
    let file = sample().file();
    assert_eq!((file.attachment("table.bin"), file.attachment("table")), (Some(&ints(TABLE).bytes()[..]), None));
}

#[test]
fn a_program_is_read_from_any_offset_of_a_file() {
    let (kit, mut archive) = (sample(), tempfile::NamedTempFile::new().unwrap());
    let bytes = kit.try_bytes().unwrap();
    archive.write_all(&[&[7; 4099], &bytes[..], b"more"].concat()).unwrap();
    let range = |offset, length: usize| ProgramFile::open_range(archive.as_file(), offset, length as u64);
    assert_eq!(range(4099, bytes.len()).unwrap().program(), &kit.program);
    assert!(matches!(range(4099, bytes.len() + 1), Err(Error::Length { .. })));
    assert!(matches!(range(4099, bytes.len() + 5), Err(Error::Io(_))));
    assert!(matches!(range(u64::MAX, 2), Err(Error::Io(_))));
    assert!(matches!(range(0, 0), Err(Error::NotAProgram)));
    assert!(matches!(ProgramFile::open(archive.path()), Err(Error::NotAProgram)));
    assert!(matches!(ProgramFile::open(archive.path().parent().unwrap()), Err(Error::Open { .. })));
}

#[test]
fn ten_thousand_truncated_or_flipped_programs_are_refused() {
    let intact = sample().try_bytes().unwrap();
    for turn in 0..10_000 {
        let mut bytes = intact.clone();
        match turn {
            0..256 => bytes[turn / 8] ^= 1 << (turn % 8),
            _ if turn % 4 == 0 => bytes.truncate(pick((turn, 0), intact.len())),
            _ => bytes[pick((turn, 0), intact.len())] ^= 1 << pick((turn, 1), 8),
        }
        assert!(ProgramFile::from_bytes(bytes).is_err(), "turn {turn}");
    }
    let mut newer = intact;
    newer[4] = 3;
    assert!(matches!(ProgramFile::from_bytes(newer), Err(Error::Version(3))));
}

#[test]
fn damage_under_a_correct_checksum_causes_no_panic() {
    let intact = sample().try_bytes().unwrap();
    let refused = (0..3000).filter(|&turn| {
        let mut bytes = intact.clone();
        (0..3).for_each(|flip| bytes[8 + pick((turn, flip), intact.len() - 8)] ^= 1 << pick((turn, 9), 8));
        let checksum = xxh3_64(&[&bytes[..24], &bytes[32..]].concat());
        bytes[24..32].copy_from_slice(&checksum.to_le_bytes());
        matches!(ProgramFile::from_bytes(bytes), Err(Error::Malformed(_)))
    });
    assert!(refused.count() > 300, "the checks behind the checksum were hardly reached");
}

#[test]
fn each_kind_of_fault_is_found() {
    type Change = fn(&mut Kit);
    let cases: [(Change, &str); 29] = [
        (|kit| kit.program.methods.clear(), "it has no method"),
        (|kit| kit.program.pools[0].bytes -= 1, "pool 0: blob 0 passes its end"),
        (|kit| kit.program.pools[0].contents.push((516, 1)), "pool 0: its contents overlap"),
        (|kit| kit.program.pools[0].rows = 256, "pool 0: it grows, and is shared or has contents"),
        (
            |kit| kit.program.pools.push(Pool { mutable: true, bytes: 300, rows: 256, ..Pool::default() }),
            "its 300 bytes cannot grow to 256 rows",
        ),
        (|kit| kit.first_partition().reaches.push((0, 1.into())), "pool 0 has a reach, and does not grow"),
        (|kit| kit.program.states[0].shape = vec![2], "state `calls`: it passes the end of its pool"),
        (|kit| kit.program.states[0].pool = 0, "its pool is not mutable"),
        (|kit| kit.program.shaders[0].spirv[5] += 60000 << 16, "shader 0: an instruction has a wrong length"),
        (|kit| kit.program.shaders[0].requires.features.clear(), "it uses bufferDeviceAddress without requiring it"),
        (|kit| kit.program.methods[0].plans[0].when = vec![0.into()], "it has no specialization without conditions"),
        (|kit| kit.program.methods[0].plans[0].outputs = vec![9], "there is no value 9"),
        (|kit| kit.program.methods[0].plans[0].values[1].dtype = DType::I8, "output `output0` has another type"),
        (|kit| kit.first_partition().exports.clear(), "output `output0` is never made"),
        (|kit| kit.first_partition().imports[0].0 = 1, "value 1 is used before it is made"),
        (|kit| kit.first_partition().exports[0].1 = 2, "tensor `t2` is a weight or a state"),
        (|kit| kit.first_partition().status = Some(1), "its status is not a word in the arena"),
        (
            |kit| kit.first_partition().tensors[1].place = Place::Arena { above: vec![1] },
            "there is no earlier tensor 1",
        ),
        (
            |kit| kit.first_partition().tensors[2].place = Place::Pool { pool: 0, offset: 4 },
            "its offset, 4, is not aligned",
        ),
        (|kit| kit.first_partition().tensors[2].bytes = 21.into(), "tensor `t2`: it passes the end of its pool"),
        (|kit| kit.first_dispatch(0, 1).slots[1].written = true, "it writes to read-only `t2`"),
        (|kit| kit.first_dispatch(2, 1).slots = vec![Slot { tensor: 0, written: false }; 17], "more than 16 slots"),
        (|kit| kit.first_dispatch(0, 0).shader = 99, "there is no shader 99"),
        (|kit| kit.first_dispatch(0, 1).bindings.truncate(1), "neither a binding nor a device address"),
        (|kit| kit.first_dispatch(0, 1).slots[0].tensor = 3, "a binding is not in exactly one buffer"),
        (|kit| kit.first_dispatch(2, 1).shader = 1, "its shader wants a Buffer at binding 2"),
        (|kit| kit.first_partition().kernels[0].variants[0].dispatches.clear(), "`address` has 0 dispatches"),
        (|kit| kit.program.attachments[0].blob = 9, "there is no blob 9"),
        (|kit| kit.blobs[0].push(0), "blob 0 has 21 bytes, not 20"),
    ];
    let sample = sample();
    for (change, expected) in cases {
        let mut kit = Kit { program: sample.program.clone(), blobs: sample.blobs.clone(), ..Kit::default() };
        change(&mut kit);
        let message = kit.try_bytes().map(drop).unwrap_err().to_string();
        assert!(message.contains(expected), "`{message}` lacks `{expected}`");
    }
}

#[test]
fn size_expressions_are_bounded() {
    let n = size("n", 1, None);
    let deep = (0..=MAX_EXPRESSION_DEPTH).fold(n.clone(), |dim, _| Dim::from(Atom::FloorDiv(dim, 2.into())));
    let wide = (0..13).fold(n, |dim, _| Dim::from(Atom::Mod(dim.clone(), dim)));
    let mut kit = increment(&1.into());
    for (dim, expected) in [(deep, "deep"), (wide, "parts")] {
        kit.first_partition().sizes = vec![dim];
        assert!(matches!(kit.try_bytes(), Err(Error::Limit(message)) if message.ends_with(expected)));
    }
}

/// Leaves a hole in place of each large write, all of which are zeros here.
struct Sparse<'a>(&'a File);

impl Write for Sparse<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() < 1 << 20 {
            self.0.write(bytes)
        } else {
            self.0.seek_relative(bytes.len() as i64).map(|()| bytes.len())
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Sparse<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

#[test]
fn a_program_may_pass_two_gibibytes() {
    let (mut program, zeros, file) =
        (increment(&1.into()).program, vec![0; 1 << 24], tempfile::NamedTempFile::new().unwrap());
    program.blobs = [vec![1 << 24; 129], vec![4]].concat();
    let blob = |index| Ok::<_, Error>(if index < 129 { &zeros[..] } else { b"last" });
    latite_schema::write(&program, Sparse(file.as_file()), blob).unwrap();
    let read = ProgramFile::open(file.path()).unwrap();
    assert_eq!((read.len() >> 31, &read.blob(129)[..]), (1, &b"last"[..]));
}
